// SPDX-License-Identifier: GPL-2.0

//! `bsdpipe status`: what the module is set to do, what it has done, and what holds it.

mod holders;
mod metrics;
mod mounts;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use bsdpipe::parameters::TAKEOVER;
use indicatif::HumanBytes;
use itertools::Itertools;
use serde::Serialize;

use self::holders::Holders;
use crate::machine;
use crate::rules::{self, Rules};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Print metrics, for node_exporter's text files
    #[arg(long, conflicts_with = "json")]
    prometheus: bool,
}

/// What a module is too old to tell, or tells only root, is `None`.
#[derive(Serialize)]
struct Status {
    loaded: bool,
    version: Option<String>,
    mode: Option<String>,
    hooked: Option<bool>,
    rules: Rules,
    /// By their names in `/proc/bsdpipe`, with `bytes` and `pipes`.
    totals: Option<BTreeMap<String, u64>>,
    fallbacks: BTreeMap<String, u64>,
    #[serde(flatten)]
    holders: Holders,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let mut status = Status::read()?;
    if arguments.prometheus {
        return Ok(machine::print(&metrics::format(&status))?);
    }
    if status.loaded {
        status.holders = Holders::find();
    }
    Ok(machine::print(&match arguments.json {
        true => escape::json(&serde_json::to_string_pretty(&status)?) + "\n",
        false => status.describe(),
    })?)
}

impl Status {
    fn read() -> Result<Self> {
        let (mut totals, mut fallbacks) = (BTreeMap::new(), BTreeMap::new());
        let text = machine::read("/proc/bsdpipe");
        for (name, number) in text.lines().filter_map(|line| line.split_once(' ')) {
            match (
                name.strip_prefix("fallbacks_"),
                number.trim().parse::<u64>(),
            ) {
                (Some(cause), Ok(number)) => fallbacks.insert(cause.to_owned(), number),
                (None, Ok(number)) => totals.insert(name.to_owned(), number),
                _ => None,
            };
        }
        let loaded = machine::is_loaded() || !totals.is_empty();
        let is_known = !loaded || !totals.is_empty();
        let hooked = totals.remove("hooked") == Some(1);
        let total = |name| totals.get(name).copied().unwrap_or(0);
        let bytes = total("ring_bytes") + total("direct_bytes");
        totals.extend([
            ("bytes".into(), bytes),
            ("pipes".into(), total("pipes_made")),
        ]);
        let version = machine::read("/sys/module/bsdpipe/version");
        Ok(Self {
            loaded,
            version: Some(version).filter(|version| !version.is_empty()),
            mode: TAKEOVER.get().ok().map(|mode| mode.to_string()),
            hooked: is_known.then_some(hooked),
            rules: rules::loaded()?.unwrap_or_default(),
            totals: is_known.then_some(totals),
            fallbacks,
            holders: Holders::default(),
        })
    }

    fn total(&self, name: &str) -> Option<u64> {
        self.totals.as_ref()?.get(name).copied()
    }

    fn describe(&self) -> String {
        if !self.loaded {
            return "the module is not loaded: as root, run `modprobe bsdpipe`\n".into();
        }
        let mut text = String::new();
        let mut add = |label: &str, lines: &[String]| {
            for (index, line) in lines.iter().enumerate() {
                let label = if index == 0 { label } else { "" };
                text += &format!("{label:9}  {}\n", escape::text(line));
            }
        };
        let unknown = "unknown: the module is too old to tell, or /sys is hidden";
        add("version", &[self.version.clone().unwrap_or(unknown.into())]);
        add("mode", self.mode.as_slice());
        let is_off = self.mode.as_deref() == Some("off");
        let effect = if is_off {
            ", with no effect while takeover is off"
        } else {
            ""
        };
        let rules = self
            .rules
            .iter()
            .map(|(path, kind)| format!("{path}={kind}{effect}"));
        add("rules", &rules.collect_vec());

        if let Some(hooked) = self.hooked {
            let hooks = match hooked {
                true if is_off => "still in place, until the pipes that need them are closed",
                true => "in place",
                false => "none",
            };
            add("hooks", &[hooks.into()]);
            for (label, line) in self.describe_totals() {
                add(label, &[line]);
            }
        } else if self.version.is_some() {
            add("totals", &["only root can read them".into()]);
        }
        add("held by", &self.holders.describe());
        add("to free", &self.holders.to_free);
        text
    }

    fn describe_totals(&self) -> [(&'static str, String); 5] {
        let count = |name| self.total(name).unwrap_or(0);
        let size = |name| HumanBytes(count(name));
        let (made, open, memory) = (count("pipes"), count("pipes_open"), size("memory_bytes"));
        let [all, ring, direct] = ["bytes", "ring_bytes", "direct_bytes"].map(size);
        let [into, out] = ["zero_copy_in_bytes", "zero_copy_out_bytes"].map(size);
        let [sleeps, saved] = ["sleeps", "wakeups_saved"].map(count);
        let spun = Duration::from_nanos(count("spin_ns"));
        let causes = self.fallbacks.iter().filter(|&(_, &count)| count > 0);
        let causes = causes
            .map(|(cause, count)| format!("{count} ({cause})"))
            .join(", ");
        let fallbacks = match causes.as_str() {
            "" => "none".into(),
            _ => format!("to Linux's pipe: {causes}"),
        };
        [
            (
                "pipes",
                format!("{made} made; {open} open, which hold {memory}"),
            ),
            (
                "delivered",
                format!("{all}: {ring} by the ring, {direct} direct"),
            ),
            ("zero-copy", format!("{into} in, {out} out")),
            (
                "waits",
                format!("{sleeps} sleeps, {saved} wake-ups saved, {spun:.1?} spun"),
            ),
            ("fallbacks", fallbacks),
        ]
    }
}
