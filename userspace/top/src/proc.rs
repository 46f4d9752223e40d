// SPDX-License-Identifier: GPL-2.0

//! One process's directory in `/proc`.
//!
//! A process may exit, or be another user's, so whatever cannot be read is `None` or left out.
//! Nothing here opens what a descriptor refers to: an extra end of a pipe would release a FIFO's
//! `open`, and hold back `SIGPIPE` and the end of file.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, StatxFlags};
use rustix::fs::{makedev, openat, readlinkat, statx};

/// A process id.
pub type Pid = u32;
pub type Fd = u32;

/// Enough for any of the small files, and for the start of a command line.
const READ_LIMIT: usize = 4096;

/// `/proc/PID`.
pub struct Directory(OwnedFd);

/// From `/proc/PID/stat`.
pub struct Stat {
    /// Untrusted text.
    pub name: String,
    /// By a signal.
    pub is_stopped: bool,
    pub(crate) is_running: bool,
    pub(crate) parent: Pid,
    pub(crate) start_time: u64,
}

/// A process's writes and reads, in that order. They cover every file, and omit `splice`.
#[derive(Clone, Copy, Default)]
pub struct Io {
    /// `wchar` and `rchar`.
    pub bytes: [u64; 2],
    /// `syscw` and `syscr`.
    pub calls: [u64; 2],
}

/// A file that may be a pipe.
pub struct Target {
    /// Only a FIFO or a device has one.
    pub path: Option<String>,
    pub device: u64,
    pub inode: u64,
    pub is_device: bool,
}

pub fn pids() -> io::Result<Vec<Pid>> {
    Ok(numbered_entries(openat(
        CWD,
        "/proc",
        OFlags::CLOEXEC,
        Mode::empty(),
    )?)?)
}

/// The time that all of a process's threads have run. It is exact, unlike the ticks in `stat`.
pub fn cpu_time(pid: Pid) -> Option<Duration> {
    let mut clock = 0;
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: each call writes only to the local that it is given.
    let is_known = unsafe {
        libc::clock_getcpuclockid(pid as libc::pid_t, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    is_known.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// The value in a line such as `flags:\t02`.
pub fn value<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
    value.map(str::trim)
}

impl Directory {
    /// `None` if there is no such process.
    pub fn of(pid: Pid) -> Option<Self> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        openat(CWD, format!("/proc/{pid}"), flags, Mode::empty())
            .ok()
            .map(Self)
    }

    /// `/proc` gives a small file in one read.
    pub fn text(&self, name: &str) -> Option<String> {
        let mut buffer = [0; READ_LIMIT];
        let length = self.open(name)?.read(&mut buffer).ok()?;
        Some(String::from_utf8_lossy(&buffer[..length]).into_owned())
    }

    /// The whole of a file.
    pub fn long_text(&self, name: &str) -> Option<String> {
        let mut bytes = Vec::new();
        self.open(name)?.read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The entries of `fd` or `task`.
    pub fn numbers(&self, name: &str) -> Vec<u32> {
        let numbers = self.open(name).map(|file| numbered_entries(file.into()));
        numbers.and_then(Result::ok).unwrap_or_default()
    }

    pub(crate) fn memory(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.open("mem")?.read_exact_at(&mut bytes, address).ok()?;
        Some(bytes)
    }

    /// `None` if the process has gone.
    pub fn stat(&self) -> Option<Stat> {
        Stat::parse(&self.text("stat")?)
    }

    /// `None` for a kernel thread, or a process that is exiting.
    pub fn command(&self) -> Option<String> {
        let words = self.text("cmdline")?;
        Some(words.trim_end_matches('\0').replace('\0', " ")).filter(|line| !line.is_empty())
    }

    /// That of its living threads, as `/proc/PID/io` has its reaped children's too.
    pub fn io(&self) -> Io {
        let threads = self.numbers("task").into_iter();
        let texts = Vec::from_iter(threads.filter_map(|id| self.text(&format!("task/{id}/io"))));
        let number = |text, key| value(text, key)?.parse::<u64>().ok();
        let sum = |key| texts.iter().filter_map(|text| number(text, key)).sum();
        Io {
            bytes: ["wchar", "rchar"].map(sum),
            calls: ["syscw", "syscr"].map(sum),
        }
    }

    /// `None` unless the descriptor is a pipe, a FIFO or a character device.
    pub(crate) fn target(&self, fd: Fd) -> Option<Target> {
        let name = format!("fd/{fd}");
        let link = readlinkat(&self.0, &name, Vec::new()).ok()?;
        let link = link.to_string_lossy();
        if let Some(inode) = link.strip_prefix("pipe:[") {
            let inode = inode.strip_suffix(']')?.parse().ok()?;
            return Some(Target {
                path: None,
                device: 0,
                inode,
                is_device: false,
            });
        }
        if !link.starts_with('/') || link == "/dev/null" {
            return None;
        }
        // With `AT_STATX_DONT_SYNC`, a dead NFS or FUSE server is not asked.
        let wanted = StatxFlags::TYPE | StatxFlags::INO;
        let status = statx(&self.0, &name, AtFlags::STATX_DONT_SYNC, wanted).ok()?;
        let kind = FileType::from_raw_mode(status.stx_mode.into());
        matches!(kind, FileType::Fifo | FileType::CharacterDevice).then(|| Target {
            path: Some(link.into_owned()),
            device: makedev(status.stx_dev_major, status.stx_dev_minor),
            inode: status.stx_ino,
            is_device: kind == FileType::CharacterDevice,
        })
    }

    fn open(&self, name: &str) -> Option<File> {
        openat(&self.0, name, OFlags::CLOEXEC, Mode::empty())
            .ok()
            .map(File::from)
    }
}

impl Stat {
    fn parse(stat: &str) -> Option<Self> {
        // The name may hold anything, parentheses included.
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        // Numbered as in proc_pid_stat(5).
        let field = |number: usize| rest.split_whitespace().nth(number - 3);
        Some(Self {
            name: name.to_owned(),
            is_stopped: field(3)? == "T",
            is_running: field(3)? == "R",
            parent: field(4)?.parse().ok()?,
            start_time: field(22)?.parse().ok()?,
        })
    }
}

fn numbered_entries(directory: OwnedFd) -> rustix::io::Result<Vec<u32>> {
    let entries = Dir::new(directory)?.map_while(Result::ok);
    let numbers = entries.filter_map(|entry| entry.file_name().to_str().ok()?.parse().ok());
    Ok(numbers.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_the_fields_after_it() {
        let text = "7 (a) S 9 (\n) T 5 7 7 0 -1 0 0 0 0 0 20 3 0 0 20 0 1 0 4242 0";
        let stat = Stat::parse(text).unwrap();
        assert_eq!(stat.name, "a) S 9 (\n");
        assert_eq!(
            (stat.is_stopped, stat.parent, stat.start_time),
            (true, 5, 4242)
        );
        assert!(Stat::parse("").is_none());
    }
}
