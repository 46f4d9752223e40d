// SPDX-License-Identifier: GPL-2.0

//! What keeps the module from being unloaded, by unit, and the commands that end that.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::{fs, process};

use bsdpipe::Counters;
use bsdpipe_sys::BSDPIPE_PER_LAUNCHED;
use itertools::Itertools;
use serde::Serialize;

use super::mounts;
use crate::machine::{self, quote};

/// How many of a unit's processes the text names.
const SHOWN: usize = 6;

#[derive(Default, Serialize)]
pub struct Holders {
    /// By unit, or by cgroup where that is not a unit of the system's.
    holders: BTreeMap<String, Holder>,
    /// The FIFO file systems in this mount namespace.
    mounts: Vec<String>,
    /// Those that this user may not look into.
    hidden_processes: usize,
    /// The kernel's count of all that holds the module.
    references: u64,
    /// Lines for root's shell.
    pub to_free: Vec<String>,
    /// What the descriptors of bsdpipes link to.
    #[serde(skip)]
    links: BTreeSet<String>,
}

#[derive(Default, Serialize)]
struct Holder {
    /// Their names, by id.
    processes: BTreeMap<u32, String>,
    /// Their ids.
    pipes: BTreeSet<u64>,
    devices: BTreeSet<String>,
    /// Those that only its own mount namespace would keep.
    mounts: BTreeSet<String>,
    /// It would get new bsdpipes even with takeover off, so a restart would not free the module.
    #[serde(skip)]
    asks: bool,
}

impl Holders {
    pub fn find() -> Self {
        let own_mounts = mounts::of_type("bsdpipe", process::id());
        let mut found = Self {
            // Inner ones first, as they must be unmounted.
            mounts: own_mounts
                .iter()
                .rev()
                .map(|mount| mount.point.clone())
                .collect(),
            references: machine::read("/sys/module/bsdpipe/refcnt")
                .parse()
                .unwrap_or(0),
            ..Self::default()
        };
        let mut namespaces = BTreeMap::new();
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        for pid in pids.filter(|&pid| pid != process::id()) {
            found.add_files(pid);
            if let Ok(namespace) = fs::read_link(format!("/proc/{pid}/ns/mnt")) {
                namespaces.entry(namespace).or_insert(pid);
            }
        }
        for pid in namespaces.into_values() {
            for mount in mounts::of_type("bsdpipe", pid) {
                if own_mounts.iter().all(|own| own.device != mount.device) {
                    found.holder(None, pid).mounts.insert(mount.point);
                }
            }
            // As under ProtectKernelTunables=, whose /proc has its own copy of binfmt_misc's automount.
            for mount in mounts::of_type("autofs", pid) {
                let has_bsdpipe = mount.pipe.is_some_and(|pipe| found.links.contains(&pipe));
                if has_bsdpipe && !mount.follows_host && pid != 1 {
                    found.holder(None, pid).mounts.insert(mount.point);
                }
            }
        }
        found.to_free = found.commands();
        found
    }

    /// It opens none of them, as another end of a FIFO would change what its users see.
    fn add_files(&mut self, pid: u32) {
        let folder = PathBuf::from(format!("/proc/{pid}"));
        let entries = match fs::read_dir(folder.join("fd")) {
            Ok(entries) => entries.flatten(),
            Err(error) => {
                self.hidden_processes += usize::from(error.kind() == ErrorKind::PermissionDenied);
                return;
            }
        };
        let owners = LazyCell::new(|| {
            if pid == 1 {
                owners_in_systemd()
            } else {
                BTreeMap::new()
            }
        });
        for entry in entries {
            let link = fs::read_link(entry.path()).unwrap_or_default();
            let link = link.to_string_lossy();
            if link.starts_with("/dev/bsdpipe") {
                let holder = self.holder(None, pid);
                holder.asks |= link != "/dev/bsdpipe-control";
                holder.devices.insert(link.into());
            } else if link.starts_with('/') || link.starts_with("pipe:") {
                let fdinfo = machine::read(folder.join("fdinfo").join(entry.file_name()));
                if let Some(counters) = Counters::parse(&fdinfo) {
                    let owner = owners.get(&*link).cloned();
                    let holder = self.holder(owner, pid);
                    holder.asks |= counters.takeover == 0 || is_launched(pid);
                    holder.pipes.insert(counters.id);
                    self.links.insert(link.into());
                }
            }
        }
    }

    /// The `unit`, or else the process's own, with the process added to it.
    fn holder(&mut self, unit: Option<String>, pid: u32) -> &mut Holder {
        let unit = unit.unwrap_or_else(|| unit_of(machine::cgroup_of(pid)));
        let holder = self.holders.entry(unit).or_default();
        holder
            .processes
            .entry(pid)
            .or_insert_with(|| machine::read(format!("/proc/{pid}/comm")));
        holder
    }

    fn commands(&self) -> Vec<String> {
        let (units, others): (Vec<&String>, _) = self
            .holders
            .keys()
            .partition(|unit| !unit.starts_with('/') && !unit.ends_with(".scope"));
        let mut lines = Vec::new();
        // Or else a unit would get new bsdpipes as it starts.
        if !self.holders.is_empty() && machine::is_takeover_on() {
            lines.push("bsdpipe rule --mode off".into());
        }
        let (asking, units): (Vec<&String>, Vec<_>) =
            units.iter().partition(|&&unit| self.holders[unit].asks);
        if !asking.is_empty() {
            let units = asking.iter().map(|unit| quote(unit)).join(" ");
            lines.push(format!(
                "systemctl stop {units}    # start again after the reload"
            ));
        }
        // Automounts go first, or else a service would copy the old one as it starts.
        let (automounts, units): (Vec<&String>, _) =
            units.iter().partition(|unit| unit.ends_with(".automount"));
        for units in [automounts, units].iter().filter(|units| !units.is_empty()) {
            let units = units.iter().map(|unit| quote(unit)).join(" ");
            lines.push(format!("systemctl restart {units}"));
        }
        lines.extend(others.iter().map(|unit| match unit.as_str() {
            "init.scope" => "# systemd has pipes until the boot ends, and in units' stores".into(),
            _ => format!("# end the processes listed for {unit}"),
        }));
        lines.extend(
            self.mounts
                .iter()
                .map(|point| format!("umount {}", quote(point))),
        );
        lines
    }

    pub fn describe(&self) -> Vec<String> {
        let holders = self.holders.iter();
        let mut lines = holders
            .map(|(unit, holder)| format!("{unit}: {}", holder.describe()))
            .collect_vec();
        lines.extend(self.mounts.iter().map(|point| format!("the mount {point}")));
        if self.references > 0 && self.hidden_processes > 0 {
            lines.push(format!(
                "perhaps some of {} processes that only root can see",
                self.hidden_processes
            ));
        }
        if lines.is_empty() {
            lines.push(match self.references {
                0 => "nothing".into(),
                _ => "no other process here: perhaps this command's own pipes, a FIFO's open that \
                      waits, a service's copy of an old automount, or a descriptor in a socket, in \
                      io_uring or with O_PATH"
                    .into(),
            });
        }
        lines
    }
}

impl Holder {
    fn describe(&self) -> String {
        let pipes = match self.pipes.len() {
            0 => None,
            1 => Some("1 pipe".into()),
            count => Some(format!("{count} pipes")),
        };
        let mounts = self.mounts.iter().map(|point| format!("its mount {point}"));
        let held = pipes
            .into_iter()
            .chain(self.devices.clone())
            .chain(mounts)
            .join(", ");
        let processes = self.processes.iter().take(SHOWN);
        let processes = processes
            .map(|(pid, name)| format!("{name} ({pid})"))
            .join(", ");
        match self.processes.len().saturating_sub(SHOWN) {
            0 => format!("{held}, in {processes}"),
            more => format!("{held}, in {processes} and {more} more"),
        }
    }
}

fn is_launched(pid: u32) -> bool {
    let persona = machine::read(format!("/proc/{pid}/personality"));
    u32::from_str_radix(&persona, 16).is_ok_and(|persona| persona & BSDPIPE_PER_LAUNCHED != 0)
}

/// The system's unit that has this cgroup, or else its path. To restart a user's whole manager for one
/// of its units would end the session.
fn unit_of(cgroup: String) -> String {
    let mut names = cgroup.split('/').skip(1);
    match names.find(|name| !name.ends_with(".slice")) {
        Some(name) if name.starts_with("user@") => cgroup,
        Some(name) if name.ends_with(".service") || name.ends_with(".scope") => {
            name.strip_prefix('_').unwrap_or(name).into()
        }
        _ => cgroup,
    }
}

/// systemd holds a FIFO for a socket unit, and a pipe for an automount. This gives those units, by
/// what the descriptor's link says.
fn owners_in_systemd() -> BTreeMap<String, String> {
    let sockets = machine::ask("systemctl", &["list-sockets", "--output=json"]).unwrap_or_default();
    let sockets: Vec<serde_json::Value> = serde_json::from_str(&sockets).unwrap_or_default();
    let sockets = sockets.iter().filter_map(|socket| {
        Some((
            socket["listen"].as_str()?.into(),
            socket["unit"].as_str()?.into(),
        ))
    });
    let automounts = mounts::of_type("autofs", 1)
        .into_iter()
        .filter_map(|mount| {
            let arguments = ["--path", "--suffix=automount", &mount.point];
            mount
                .pipe
                .zip(machine::ask("systemd-escape", &arguments).ok())
        });
    sockets.chain(automounts).collect()
}
