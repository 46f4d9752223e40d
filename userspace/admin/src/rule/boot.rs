// SPDX-License-Identifier: GPL-2.0

//! The mode and the rules that the module is loaded with, which are options in `modprobe.d`.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bsdpipe::parameters::Takeover;
use itertools::Itertools;
use tempfile::NamedTempFile;

use crate::machine::{self, note};
use crate::rules::{self, Rules};

const OPTIONS: &str = "/etc/modprobe.d/bsdpipe-takeover.conf";
const LOAD: &str = "/etc/modules-load.d/bsdpipe-takeover.conf";
const PREFIXES: [&str; 4] = ["/etc", "/run", "/usr/local/lib", "/usr/lib"];

/// The file [`OPTIONS`].
pub struct Saved {
    /// As [`parse`] gives them.
    lines: Vec<String>,
    /// Whether the boot is to load the module, if that changes.
    load: Option<bool>,
}

impl Saved {
    pub fn read() -> Result<Self> {
        let text = match fs::read_to_string(OPTIONS) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            text => text.with_context(|| format!("cannot read {OPTIONS}"))?,
        };
        Ok(Self {
            lines: parse(&text),
            load: None,
        })
    }

    pub fn mode(&self) -> String {
        self.get("takeover").map_or("off".into(), |(_, mode)| mode)
    }

    pub fn rules(&self) -> Result<Rules> {
        let (file, text) = self.get("cgroups").unwrap_or_default();
        rules::parse(&text).with_context(|| format!("mend the option cgroups in {file:?}"))
    }

    pub fn set_mode(&mut self, mode: Takeover) -> Result<()> {
        self.load = Some(mode != Takeover::Off);
        self.set(
            "takeover",
            (mode != Takeover::Off).then(|| mode.to_string()),
        )
    }

    pub fn set_rules(&mut self, rules: &Rules) -> Result<()> {
        let text = rules::format(rules)?;
        ensure!(
            !text.contains('"'),
            "a module's option cannot hold a double quote: save a rule for the cgroup above"
        );
        self.set("cgroups", (!text.is_empty()).then(|| format!("\"{text}\"")))
    }

    /// The option's file and value. modprobe reads the files in order of name, and the last wins.
    fn get(&self, name: &str) -> Option<(PathBuf, String)> {
        let own = value(&self.lines, name).map(|value| (OPTIONS.into(), value));
        let all = elsewhere(name).chain(own);
        all.max_by_key(|(file, _)| file.file_name().map(ToOwned::to_owned))
    }

    fn set(&mut self, name: &str, new: Option<String>) -> Result<()> {
        if let Some((file, _)) = elsewhere(name).next() {
            bail!("{file:?} sets {name} too, and only one would count: move that to {OPTIONS}");
        }
        let option = format!("bsdpipe.{name}=");
        if machine::read("/proc/cmdline").contains(&option) {
            note(&format!(
                "{option} on the kernel's command line wins over what is saved"
            ));
        }
        self.lines.retain(|line| value(&[line], name).is_none());
        self.lines
            .extend(new.map(|new| format!("options bsdpipe {name}={new}")));
        Ok(())
    }

    pub fn write(&self) -> Result<()> {
        let mut lines = self
            .lines
            .iter()
            .map(|line| line.replace('\\', r"\\") + "\n");
        replace(OPTIONS, &lines.join("")).context(OPTIONS)?;
        if let Some(load) = self.load {
            replace(LOAD, if load { "bsdpipe\n" } else { "" }).context(LOAD)?;
        }
        update_initramfs()
    }
}

/// The lines as modprobe sees them, with each of the module's options on one of its own.
fn parse(text: &str) -> Vec<String> {
    let mut characters = text.chars();
    let mut plain = String::new();
    while let Some(character) = characters.next() {
        match character {
            '\\' => plain.extend(characters.next().filter(|&escaped| escaped != '\n')),
            _ => plain.push(character),
        }
    }
    let lines = plain.lines().flat_map(|line| {
        let mut is_quoted = false;
        let words = line.split(|character| {
            is_quoted ^= character == '"';
            !is_quoted && matches!(character, ' ' | '\t')
        });
        match &words.filter(|word| !word.is_empty()).collect_vec()[..] {
            ["options", "bsdpipe", options @ ..] => options
                .iter()
                .map(|option| format!("options bsdpipe {option}"))
                .collect(),
            _ => vec![line.into()],
        }
    });
    lines.collect()
}

fn value(lines: &[impl AsRef<str>], name: &str) -> Option<String> {
    let start = format!("options bsdpipe {name}=");
    let mut lines = lines
        .iter()
        .rev()
        .map(|line| line.as_ref().replace('"', ""));
    lines.find_map(|line| Some(line.strip_prefix(&start)?.into()))
}

/// Each other file of modprobe's that sets the option, with its value.
fn elsewhere(name: &str) -> impl Iterator<Item = (PathBuf, String)> {
    let folders = PREFIXES
        .iter()
        .flat_map(|prefix| fs::read_dir(format!("{prefix}/modprobe.d")));
    let files = folders.flatten().flatten().map(|entry| entry.path());
    // A file hides those of its name in later folders.
    let files = [OPTIONS.into()].into_iter().chain(files);
    files
        .unique_by(|file: &PathBuf| file.file_name().map(ToOwned::to_owned))
        .skip(1)
        .filter(|file| {
            file.extension()
                .is_some_and(|extension| extension == "conf")
        })
        .filter_map(move |file| {
            value(&parse(&machine::read(&file)), name).map(|value| (file, value))
        })
}

/// Whole or not at all, even if the power fails. With no text, the file goes.
fn replace(path: &str, text: &str) -> io::Result<()> {
    let path = Path::new(path);
    if text.is_empty() {
        return if path.exists() {
            fs::remove_file(path)
        } else {
            Ok(())
        };
    }
    let folder = path.parent().expect("the path is absolute");
    fs::create_dir_all(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file()
        .set_permissions(Permissions::from_mode(0o644))?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// An initramfs that loads the module has its own copy of the options.
fn update_initramfs() -> Result<()> {
    let modules = machine::read("/etc/initramfs-tools/modules");
    if modules
        .lines()
        .any(|line| line.split_whitespace().next() == Some("bsdpipe"))
    {
        note("updating the initramfs, which loads the module");
        return machine::ask("update-initramfs", &["-u", "-k", "all"])
            .map(drop)
            .context(
                "the initramfs has the old settings until `update-initramfs -u -k all` works",
            );
    }
    for (tool, options) in [("dracut", "--force --regenerate-all"), ("mkinitcpio", "-P")] {
        if Path::new("/usr/bin").join(tool).exists() {
            note(&format!(
                "if the initramfs loads the module, run `{tool} {options}` too"
            ));
        }
    }
    Ok(())
}
