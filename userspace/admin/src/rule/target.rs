// SPDX-License-Identifier: GPL-2.0

//! From a unit or a path, as people type it, to the path of a cgroup from the host's root.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use crate::machine::{self, note};
use crate::rules;

const MOUNT: &str = "/sys/fs/cgroup";

/// The inode of the host's cgroup namespace: `CGROUP_NS_INIT_INO`.
const HOST_NAMESPACE: u64 = 0xEFFF_FFFB;

const TYPES: [&str; 3] = ["service", "slice", "scope"];
const OTHER_TYPES: [&str; 8] = [
    "automount",
    "device",
    "mount",
    "path",
    "socket",
    "swap",
    "target",
    "timer",
];

/// systemd puts `_` before a unit's name that could be taken for a file of one of these.
const CONTROLLERS: [&str; 8] = [
    "blkio", "cpu", "cpuacct", "cpuset", "devices", "io", "memory", "pids",
];

pub fn resolve(target: &str) -> Result<String> {
    let target = target.trim();
    ensure!(
        !target.is_empty() && !target.contains(|c: char| c == ',' || c.is_control()),
        "{target:?} is empty, or has a comma or a control character: give one unit or cgroup"
    );
    ensure!(
        !fs::metadata("/proc/self/ns/cgroup").is_ok_and(|file| file.ino() != HOST_NAMESPACE),
        "this cgroup namespace hides the host's paths, which rules go by: run this on the host"
    );
    if !target.trim_end_matches('/').contains('/') && !target.starts_with('/') {
        return of_unit(&unit_name(target)?);
    }
    // `0::` is how `/proc/PID/cgroup` begins it.
    let path = rules::normalise(target.strip_prefix("0::").unwrap_or(target))?;
    match path.strip_prefix(MOUNT) {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => rules::normalise(rest),
        _ => Ok(path),
    }
}

/// As [`resolve`], but it also finds the rule of a unit that has since been moved or deleted.
pub fn find_among(target: &str, ruled: &BTreeSet<&String>) -> Result<String> {
    let resolved = resolve(target);
    let name = unit_name(target.trim()).map(|unit| format!("/{}", folder(&unit)));
    let namesakes = ruled
        .iter()
        .filter(|path| name.as_ref().is_ok_and(|name| path.ends_with(name)));
    match namesakes.exactly_one() {
        Ok(&path) if !resolved.as_ref().is_ok_and(|path| ruled.contains(path)) => Ok(path.clone()),
        _ => resolved,
    }
}

/// `None` if there is no such cgroup.
pub fn is_populated(path: &str) -> Option<bool> {
    let folder = format!("{MOUNT}{path}");
    // The root has no such file.
    let is_empty = machine::read(format!("{folder}/cgroup.events")).contains("populated 0");
    Path::new(&folder).is_dir().then_some(!is_empty)
}

/// With its type, which is `service` if none is given.
fn unit_name(target: &str) -> Result<String> {
    let name = target.trim_end_matches('/');
    ensure!(
        name.chars()
            .all(|c| c.is_ascii_alphanumeric() || r":-_.\@".contains(c)),
        "{name:?} is not a unit's name: see `systemd-escape`, or give a path that begins with /"
    );
    let suffix = name.rsplit_once('.').map_or("", |(_, suffix)| suffix);
    ensure!(
        !OTHER_TYPES.contains(&suffix),
        "a {suffix} unit runs no job of its own: name a service, a slice or a scope"
    );
    Ok(match TYPES.contains(&suffix) {
        true => name.into(),
        false => format!("{name}.service"),
    })
}

fn of_unit(unit: &str) -> Result<String> {
    if unit.ends_with(".slice") {
        return rules::normalise(&of_slice(unit));
    }
    if unit == "init.scope" {
        return Ok("/init.scope".into());
    }
    let usual_slice = match unit.split_once('@') {
        Some((prefix, _)) => {
            format!(
                "system-{}.slice",
                prefix.replace('\\', r"\x5c").replace('-', r"\x2d")
            )
        }
        None => "system.slice".into(),
    };
    // systemd describes only instances. Those of a template share a slice.
    let instance = unit.replace("@.service", "@any.service");
    let wanted = "--property=Id,LoadState,Slice,ControlGroup";
    let properties = match machine::ask("systemctl", &["show", wanted, "--", &instance]) {
        Ok(properties) if !properties.is_empty() => properties,
        Err(error) if Path::new("/run/systemd/system").exists() => return Err(error),
        _ => {
            ensure!(
                unit.ends_with(".service"),
                "systemd is not running: give the scope's path"
            );
            note(&format!(
                "systemd is not running, so {unit} is taken to be in {usual_slice}"
            ));
            format!("Id={instance}\nSlice={usual_slice}")
        }
    };
    let property = |name| {
        let mut values = properties
            .lines()
            .filter_map(|line| line.strip_prefix(name));
        values.next().unwrap_or_default()
    };
    let slice = property("Slice=");
    if let state @ ("not-found" | "masked") = property("LoadState=") {
        bail!("systemd says that {unit} is {state}: check the name, or give its cgroup's path");
    }
    ensure!(
        !slice.is_empty(),
        "systemd cannot load {unit}: see `systemctl status`"
    );
    if instance != unit {
        ensure!(
            slice == usual_slice,
            "the instances of {unit} have no slice to themselves: name one of them, or a slice"
        );
        return Ok(of_slice(slice));
    }
    Ok(match property("ControlGroup=") {
        "" => format!("{}/{}", of_slice(slice), folder(property("Id="))),
        running => running.into(),
    })
}

/// A dash in a slice's name is a step down the tree. The root gives nothing.
fn of_slice(slice: &str) -> String {
    let name = slice.trim_end_matches(".slice").trim_matches('-');
    let ends = name
        .match_indices('-')
        .map(|(end, _)| end)
        .chain([name.len()]);
    let slices = ends
        .filter(|&end| end > 0)
        .map(|end| format!("{}.slice", &name[..end]));
    slices.map(|slice| format!("/{}", folder(&slice))).join("")
}

fn folder(unit: &str) -> String {
    let stem = unit.rsplit_once('.').map_or(unit, |(stem, _)| stem);
    let clashes = unit.starts_with(['_', '.']) || unit.starts_with("cgroup.");
    match clashes || CONTROLLERS.contains(&stem) {
        true => format!("_{unit}"),
        false => unit.into(),
    }
}
