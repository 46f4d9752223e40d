// SPDX-License-Identifier: GPL-2.0

//! An ftrace instance.

use std::{fs, io};

const FOLDER: &str = "/sys/kernel/tracing/instances/case";

/// There is one at a time. Dropping it ends the tracing.
pub struct Tracer(());

impl Tracer {
    pub fn start() -> Self {
        // A case that failed has left its own.
        _ = fs::remove_dir(FOLDER);
        fs::create_dir(FOLDER).unwrap();
        Self(())
    }

    /// Records the calls of these functions. Fails if the kernel has none of them.
    pub fn of_functions(patterns: &str) -> io::Result<Self> {
        let tracer = Self::start();
        // Without the newline, the kernel looks for a match only at `close`.
        fs::write(tracer.path("set_ftrace_filter"), format!("{patterns}\n"))?;
        tracer.set("current_tracer", "function");
        Ok(tracer)
    }

    fn path(&self, name: &str) -> String {
        format!("{FOLDER}/{name}")
    }

    pub fn set(&self, name: &str, value: &str) {
        fs::write(self.path(name), value).unwrap();
    }

    /// All that has been recorded.
    pub fn text(&self) -> String {
        fs::read_to_string(self.path("trace")).unwrap()
    }

    /// What is recorded during `call`, and nothing of the calls that start and stop the recording.
    pub fn during(&self, call: impl FnOnce()) -> String {
        let switch = fs::File::create(self.path("tracing_on")).unwrap();
        let turn = |state| nix::unistd::write(&switch, state).unwrap();
        turn(b"0");
        self.set("trace", "");
        turn(b"1");
        call();
        turn(b"0");
        self.text()
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        fs::remove_dir(FOLDER).unwrap();
    }
}
