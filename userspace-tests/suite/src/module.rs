// SPDX-License-Identifier: GPL-2.0

//! The module as an administrator sees it: parameters, loading and unloading.

use std::{ffi::CString, fmt::Display, fs, os::fd::AsFd, path::Path, sync::LazyLock};

use nix::{
    errno::Errno,
    kmod::{DeleteModuleFlags, delete_module, init_module},
};

use crate::{counters::counters, pipe::CONTROL, system, task::wait_until};

const PARAMETERS: &str = "/sys/module/bsdpipe/parameters";
const TOTALS: &str = "/proc/bsdpipe";
const NEEDS: &str = "this needs root and the module, as in `make test`";
/// Where the test VM has the module.
pub const IMAGE: &str = "/run/exchange/bsdpipe.ko";

pub fn get(name: &str) -> String {
    let text = fs::read_to_string(format!("{PARAMETERS}/{name}"));
    text.expect(NEEDS).trim_end().to_owned()
}

pub fn try_set(name: &str, value: impl Display) -> nix::Result<()> {
    fs::write(format!("{PARAMETERS}/{name}"), format!("{value}\n")).map_err(system::errno)
}

#[track_caller]
pub fn set(name: &str, value: impl Display) {
    assert_eq!(try_set(name, &value), Ok(()), "setting {name} to {value}");
}

/// Makes every blocking write from `mindirect` up a loan, which stays open for as long as a test needs.
pub fn hold_loans() {
    set("direct", "always");
    set("loan_ms", 10_000);
}

pub fn is_loaded() -> bool {
    Path::new(PARAMETERS).exists()
}

pub fn load(arguments: &str) -> nix::Result<()> {
    // The guest does not cache that folder.
    static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| fs::read(IMAGE).unwrap());
    init_module(&BYTES, &CString::new(arguments).unwrap())
}

pub fn unload() -> nix::Result<()> {
    delete_module(c"bsdpipe", DeleteModuleFlags::O_NONBLOCK)
}

/// Waits first, as the kernel may put off the last release of a file or mount for a moment.
#[track_caller]
pub fn unload_when_free() {
    wait_until("the module unloads", || match unload() {
        Err(IN_USE) => false,
        result => result.map(|()| true).unwrap(),
    });
}

/// The places in which the kernel shows that something of the module is registered.
pub fn traces() -> Vec<&'static str> {
    let files = [
        "/sys/module/bsdpipe",
        "/sys/class/bsdpipe",
        "/dev/bsdpipe0",
        "/dev/bsdpipe1",
        CONTROL,
        TOTALS,
    ];
    let lists = ["/proc/devices", "/proc/misc", "/proc/filesystems"];
    let files = files.into_iter().filter(|file| Path::new(file).exists());
    let lists = lists
        .into_iter()
        .filter(|list| fs::read_to_string(list).unwrap().contains("bsdpipe"));
    files.chain(lists).collect()
}

/// The machine's totals at this moment, by name.
pub fn totals() -> impl Fn(&str) -> usize {
    let text = fs::read_to_string(TOTALS).unwrap();
    move |name| system::statistic(&text, name)
}

/// What [`unload`] gives while the module is in use.
pub const IN_USE: Errno = Errno::EWOULDBLOCK;

/// How many references hold the module.
pub fn users() -> usize {
    fs::read_to_string("/sys/module/bsdpipe/refcnt").map_or(0, |text| text.trim().parse().unwrap())
}

/// The value of every parameter.
pub struct Parameters(Vec<(String, String)>);

impl Parameters {
    pub const WRITABLE: [&str; 14] = [
        "cgroups",
        "takeover",
        "takeover_force",
        "mindirect",
        "direct",
        "splice",
        "blksize",
        "timestamps",
        "batch_us",
        "spin_ns",
        "max_size",
        "loan_ms",
        "max_user_size",
        "max_user_pinned",
    ];

    pub fn save() -> Self {
        let files = fs::read_dir(PARAMETERS).expect(NEEDS);
        let mut names =
            Vec::from_iter(files.map(|file| file.unwrap().file_name().into_string().unwrap()));
        // A reload for `nodes` resets the others, and `takeover` depends on `takeover_force`.
        names.sort_by_key(|name| (name != "nodes", name == "takeover"));
        Self(Vec::from_iter(
            names.into_iter().map(|name| (name.clone(), get(&name))),
        ))
    }

    /// Loads the module afresh if it is gone or has other nodes.
    pub fn restore(&self) {
        for (name, value) in &self.0 {
            if is_loaded() && get(name) == *value {
                continue;
            }
            if name == "nodes" {
                assert!(!is_loaded() || unload().is_ok(), "the module is in use");
                load(&format!("nodes={value}")).unwrap();
            } else {
                set(name, value);
            }
        }
    }
}

/// The path that the bytes of a large, blocking write take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Ring,
    Direct,
}

impl Route {
    pub const ALL: [Self; 2] = [Self::Ring, Self::Direct];

    pub fn select(self) {
        match self {
            Self::Ring => set("mindirect", 0),
            Self::Direct => hold_loans(),
        }
    }

    /// Checks by the counters that `total` bytes were delivered: all through the ring, or most directly.
    #[track_caller]
    pub fn prove(self, end: impl AsFd, total: usize) {
        let seen = counters(end);
        assert_eq!(seen.ring_bytes + seen.direct_bytes, total, "{seen:?}");
        match self {
            Self::Ring => assert_eq!((seen.direct_bytes, seen.loans), (0, 0), "{seen:?}"),
            Self::Direct => assert!(seen.direct_bytes > seen.ring_bytes, "{seen:?}"),
        }
    }
}
