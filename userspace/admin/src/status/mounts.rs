// SPDX-License-Identifier: GPL-2.0

//! `/proc/PID/mountinfo`.

use itertools::Itertools;

use crate::machine;

const ESCAPES: [(&str, &str); 4] = [
    (r"\040", " "),
    (r"\011", "\t"),
    (r"\012", "\n"),
    (r"\134", r"\"),
];

pub struct Mount {
    pub device: String,
    pub point: String,
    /// An automount's pipe, as a descriptor's link names it. The kernel has its writing end.
    pub pipe: Option<String>,
    /// Whether an unmount in the namespace that it was copied from reaches it.
    pub follows_host: bool,
}

/// Those of one type that a process sees, in the order in which they were mounted.
pub fn of_type(kind: &str, pid: u32) -> Vec<Mount> {
    let text = machine::read(format!("/proc/{pid}/mountinfo"));
    let mounts = text.lines().filter_map(|line| {
        let (mount, file_system) = line.split_once(" - ")?;
        let (_, parent, device, _, point) = mount.split(' ').next_tuple()?;
        let (found, _, options) = file_system.split(' ').next_tuple()?;
        let inode = options
            .split(',')
            .find_map(|it| it.strip_prefix("pipe_ino="));
        let is_parent = |line: &&str| line.split(' ').next() == Some(parent);
        let unescape = |point: String, &(from, to)| point.replace::<&str>(from, to);
        (found == kind).then(|| Mount {
            device: device.into(),
            point: ESCAPES.iter().fold(point.into(), unescape),
            pipe: inode.map(|inode| format!("pipe:[{inode}]")),
            follows_host: text
                .lines()
                .find(is_parent)
                .is_some_and(|it| it.contains(" master:")),
        })
    });
    mounts.collect()
}
