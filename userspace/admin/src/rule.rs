// SPDX-License-Identifier: GPL-2.0

//! `bsdpipe rule`: edits the rules and the mode, in the loaded module and for the boot.

mod boot;
mod target;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;

use anyhow::{Context, Result, bail, ensure};
use bsdpipe::parameters::{TAKEOVER, Takeover};
use rustix::fs::{FlockOperation, flock};

use self::boot::Saved;
use crate::machine::{self, note};
use crate::rules::{self, Rules, one_of};

/// Only root can open it, so no other user can hold up an edit.
const LOCK: &str = "/run/bsdpipe-rule.lock";

const NONE: &str = "none";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("edit").multiple(true))]
pub struct Arguments {
    /// A service, template, slice or scope of systemd's, or the path of a cgroup
    #[arg(value_name = "UNIT-OR-PATH", group = "edit", requires = "kind")]
    target: Option<String>,
    /// linux, default (an ordinary bsdpipe), bulk, or none to remove the rule
    #[arg(value_parser = parse_kind)]
    kind: Option<&'static str>,
    /// Set takeover: off, launched (bsdpipes by rule and under `bsdpipe run`) or all
    #[arg(long, group = "edit", value_parser = parse_mode)]
    mode: Option<Takeover>,
    /// Make the change for later boots too
    ///
    /// It goes in /etc/modprobe.d/bsdpipe-takeover.conf, and in the initramfs if
    /// /etc/initramfs-tools/modules names the module. A mode other than off also has the module
    /// loaded at boot.
    #[arg(long, requires = "edit")]
    persist: bool,
}

fn parse_kind(text: &str) -> Result<&'static str> {
    one_of(&[&rules::KINDS[..], &[NONE]].concat(), text)
}

fn parse_mode(text: &str) -> Result<Takeover> {
    Ok(text.trim().to_lowercase().parse()?)
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let &Arguments { mode, persist, .. } = arguments;
    if arguments.target.is_none() && mode.is_none() {
        return list();
    }
    let _lock = lock().context("only root can change the rules or the mode")?;
    let mut loaded = rules::loaded()?;
    let mut saved = persist.then(Saved::read).transpose()?;

    // Whatever can be refused here is, before anything changes.
    let mut rule = None;
    if let (Some(target), Some(kind)) = (&arguments.target, arguments.kind) {
        ensure!(persist || loaded.is_some(), why_no_rules());
        let mut saved_rules = saved.as_ref().map(Saved::rules).transpose()?;
        let path = edit(loaded.iter_mut().chain(&mut saved_rules), target, kind)?;
        if let (Some(saved), Some(rules)) = (&mut saved, saved_rules) {
            saved.set_rules(&rules)?;
        }
        rule = Some((path, kind, loaded.as_ref().map(rules::format).transpose()?));
    }
    if let (Some(saved), Some(mode)) = (&mut saved, mode) {
        saved.set_mode(mode)?;
    }

    // The rule comes first, as it may keep a service out of the new mode. What the module refuses is
    // not saved, or it would refuse to load.
    if let Some((_, _, Some(text))) = &rule {
        fs::write(rules::PARAMETER, format!("{text}\n"))
            .with_context(|| format!("cannot write to {}", rules::PARAMETER))?;
    }
    if let Some(mode) = mode.filter(|_| machine::is_loaded() || !persist) {
        set_mode(mode)?;
    }
    if let Some(saved) = &saved {
        saved
            .write()
            .context("the change is not saved for the boot")?;
    }

    if let Some((path, kind, _)) = &rule {
        machine::print(&format!("{}={kind}\n", escape::text(path)))?;
        explain(path, kind, loaded.is_some(), saved.as_ref());
    } else if !machine::is_loaded() {
        note("the module is not loaded, so this takes effect when it is");
    }
    Ok(())
}

/// The module takes all rules at once, so two edits must not overlap.
fn lock() -> Result<File> {
    let file = File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(LOCK);
    let file = file.with_context(|| format!("cannot open {LOCK}"))?;
    flock(&file, FlockOperation::LockExclusive)?;
    Ok(file)
}

fn why_no_rules() -> &'static str {
    match machine::is_loaded() {
        true => "the loaded module is too old for rules: `bsdpipe status` says how to unload it",
        false => "the module is not loaded: run `modprobe bsdpipe`",
    }
}

/// Makes the change in each set, and gives the cgroup's path.
fn edit<'a>(sets: impl Iterator<Item = &'a mut Rules>, target: &str, kind: &str) -> Result<String> {
    let sets = Vec::from_iter(sets);
    let ruled = BTreeSet::from_iter(sets.iter().flat_map(|rules| rules.keys()));
    let path = match kind {
        NONE => target::find_among(target, &ruled)?,
        _ => target::resolve(target)?,
    };
    if kind == NONE && !ruled.contains(&path) {
        note(&format!("{path} had no rule of its own"));
    }
    for rules in sets {
        match kind {
            NONE => rules.remove(&path),
            _ => rules.insert(path.clone(), kind.into()),
        };
    }
    Ok(path)
}

fn set_mode(mode: Takeover) -> Result<()> {
    match TAKEOVER.set(mode) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            bail!("{error}; if the module refused, `dmesg` says why")
        }
        outcome => Ok(outcome?),
    }
}

/// Says whatever keeps a new rule from having its effect.
fn explain(path: &str, kind: &str, is_applied: bool, saved: Option<&Saved>) {
    if !is_applied {
        note(&format!("saved, with no effect yet: {}", why_no_rules()));
    } else if kind != NONE && !machine::is_takeover_on() {
        note("no effect yet, as takeover is off: run `bsdpipe rule --mode launched`");
    }
    match target::is_populated(path) {
        Some(true) => note("pipes that are open keep their kind, until their programs restart"),
        None if kind != NONE => note("there is no such cgroup now; the rule holds once there is"),
        _ => {}
    }
    match saved {
        Some(saved) if kind != NONE && saved.mode() == "off" => {
            note("no effect after a boot, until `bsdpipe rule --persist --mode launched`");
        }
        Some(_) => {}
        None => {
            let rules = Saved::read()
                .and_then(|saved| saved.rules())
                .unwrap_or_default();
            if let Some(saved) = rules.get(path).filter(|&saved| saved != kind) {
                note(&format!(
                    "a boot makes it {saved} again, unless you add --persist"
                ));
            }
        }
    }
}

fn list() -> Result<()> {
    let saved = Saved::read()?;
    let sets = [rules::loaded()?.unwrap_or_default(), saved.rules()?];
    let mode = TAKEOVER.get().map_or("-".into(), |mode| mode.to_string());
    let mut text = format!("NOW       AT BOOT\n{mode:8}  {:8}  mode\n", saved.mode());
    for path in BTreeSet::from_iter(sets.iter().flat_map(Rules::keys)) {
        let [now, boot] = sets
            .each_ref()
            .map(|rules| rules.get(path).map_or("-", String::as_str));
        text += &format!("{now:8}  {boot:8}  {}\n", escape::text(path));
    }
    machine::print(&text)?;
    if !sets[0].is_empty() && !machine::is_takeover_on() {
        note("the rules have no effect, as takeover is off");
    }
    Ok(())
}
