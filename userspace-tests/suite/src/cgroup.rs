// SPDX-License-Identifier: GPL-2.0

//! Memory cgroups.

use std::{
    fs, process,
    sync::atomic::{AtomicUsize, Ordering},
};

use crate::system;

const ROOT: &str = "/sys/fs/cgroup";

/// Dropping it puts this process back where it was.
pub struct Cgroup {
    path: String,
    former: String,
}

fn join(path: &str) {
    fs::write(format!("{path}/cgroup.procs"), "0").unwrap();
}

impl Cgroup {
    pub fn create() -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let path = format!(
            "{ROOT}/case-{}-{}",
            process::id(),
            MADE.fetch_add(1, Ordering::Relaxed)
        );
        let former = fs::read_to_string("/proc/self/cgroup")
            .unwrap()
            .trim()
            .replace("0::", ROOT);
        fs::write(format!("{ROOT}/cgroup.subtree_control"), "+memory").unwrap();
        fs::create_dir(&path).unwrap();
        Self { path, former }
    }

    /// Moves this process in. What it has already stays charged where it was.
    pub fn enter(&self) {
        join(&self.path);
    }

    pub fn cap(&self, bytes: usize) {
        fs::write(format!("{}/memory.max", self.path), bytes.to_string()).unwrap();
    }

    /// Right to within the batches in which each processor charges.
    pub fn charged(&self) -> usize {
        self.read("memory.current").trim().parse().unwrap()
    }

    pub fn peak(&self) -> usize {
        self.read("memory.peak").trim().parse().unwrap()
    }

    #[track_caller]
    pub fn assert_charged(&self, least: usize) {
        let charged = self.charged();
        assert!(charged >= least, "only {charged} bytes are charged");
    }

    /// A count from `memory.events`.
    pub fn events(&self, name: &str) -> usize {
        system::statistic(&self.read("memory.events"), name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(format!("{}/{name}", self.path)).unwrap()
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        join(&self.former);
        fs::remove_dir(&self.path).unwrap();
    }
}
