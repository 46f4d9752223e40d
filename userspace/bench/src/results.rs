// SPDX-License-Identifier: GPL-2.0

//! The results file.
//!
//! Every later release must open what this one saves. So names are strings, unknown fields and
//! metrics are ignored, and a new field needs a default. Only a change of meaning raises `VERSION`.

mod cell;
mod target;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, ensure};
use bsdpipe_harness::{Placement, stats::Estimate};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::cell::{Cell, Role, Series};
pub use self::target::{SLOWEST_STAGE, Target};
use crate::machine::Machine;
pub use crate::names::{metric, unit};

const FORMAT: &str = "bsdpipe-bench";
const VERSION: u64 = 1;
const FILE_NAME: &str = "results.json";
/// A whole run takes a few MiB.
const MAX_BYTES: u64 = 256 << 20;

const DAMAGED: &str = "the file is damaged; make it again with `bsdpipe bench --output DIR`";
const FOREIGN: &str = "this is not a results file, which is JSON within a limit of 256 MiB; \
                       `bsdpipe bench --output DIR` makes one";

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Results {
    format: String,
    version: u64,
    pub release: String,
    /// The loaded module's version. The first release's module has none, and nor has the model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    /// The name of the experiment, unless this is a run of the benchmark.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub experiment: Option<String>,
    /// Seconds since 1970.
    pub started: u64,
    pub machine: Machine,
    pub parameters: BTreeMap<String, String>,
    #[serde(default)]
    pub notes: Vec<String>,
    pub cells: Vec<Cell>,
}

impl Results {
    pub fn new(machine: Machine, parameters: BTreeMap<String, String>) -> Self {
        Self {
            format: FORMAT.to_owned(),
            version: VERSION,
            release: env!("CARGO_PKG_VERSION").to_owned(),
            started: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            machine,
            parameters,
            ..Self::default()
        }
    }

    /// A folder stands for the `results.json` in it.
    pub fn load(path: &Path) -> Result<Self> {
        let path = if path.is_dir() {
            &path.join(FILE_NAME)
        } else {
            path
        };
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let bytes = read_within_limit(file.metadata()?.len(), file);
        let results = bytes.and_then(|bytes| Self::parse(&bytes));
        results.with_context(|| path.display().to_string())
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        let path = &folder.join(FILE_NAME);
        let text = serde_json::to_string_pretty(self)? + "\n";
        fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        /// What every version has. The rest is skipped, and so takes no memory.
        #[derive(Deserialize)]
        struct Outline {
            format: Option<Value>,
            version: Option<Value>,
        }
        ensure!(bytes.trim_ascii_start().starts_with(b"{"), FOREIGN);
        let outline: Outline = serde_json::from_slice(bytes).context(DAMAGED)?;
        ensure!(outline.format.is_some_and(|name| name == FORMAT), FOREIGN);
        let version = outline
            .version
            .and_then(|it| it.as_u64())
            .filter(|&it| it > 0);
        let version = version.context("it has no version").context(DAMAGED)?;
        ensure!(
            version <= VERSION,
            "its format is version {version}, and this bsdpipe knows only up to {VERSION}; use a newer one"
        );
        let results: Self = serde_json::from_slice(bytes).context(DAMAGED)?;
        results
            .cells
            .iter()
            .try_for_each(Cell::check)
            .context(DAMAGED)?;
        Ok(results)
    }

    /// Every series, with its cell.
    pub fn series(&self) -> impl Iterator<Item = (&Cell, &Series)> {
        self.cells
            .iter()
            .flat_map(|cell| cell.series.iter().map(move |series| (cell, series)))
    }

    pub fn cells_of<'a>(&'a self, work: &'a str) -> impl Iterator<Item = &'a Cell> {
        self.cells.iter().filter(move |cell| cell.work == work)
    }

    pub fn cells_in<'a>(
        &'a self,
        work: &'a str,
        placement: Placement,
    ) -> impl Iterator<Item = &'a Cell> {
        self.cells_of(work)
            .filter(move |cell| cell.placement.as_deref() == Some(placement.name()))
    }

    /// A metric of one peer, in work that has a single cell.
    pub fn estimate(&self, work: &str, peer: &str, metric: &str) -> Option<Estimate> {
        self.cells_of(work)
            .find_map(|cell| cell.estimate(peer, metric))
    }

    /// Such as "bsdpipe 1.2.1 with module 1.2.0 on Linux 7.3, 2 x Xeon, real hardware."
    pub fn describe(&self) -> String {
        let mut versions = self.release.clone();
        versions.extend(self.module.iter().map(|it| format!(" with module {it}")));
        format!("bsdpipe {versions} on {}.", self.machine.describe())
    }

    /// Every series of one kind of work, with its cell.
    pub fn series_of<'a>(&'a self, work: &'a str) -> impl Iterator<Item = (&'a Cell, &'a Series)> {
        self.series().filter(move |(cell, _)| cell.work == work)
    }

    /// Every subject, with its cell.
    pub fn subjects(&self) -> impl Iterator<Item = (&Cell, &Series)> {
        self.series()
            .filter(|(_, series)| series.role == Role::Subject)
    }
}

/// A pipe or a device has no `length`, and may have no end, so its first bytes are checked first.
fn read_within_limit(length: u64, mut file: impl Read) -> Result<Vec<u8>> {
    ensure!(length <= MAX_BYTES, FOREIGN);
    let mut bytes = Vec::new();
    for end in [4096, MAX_BYTES + 1] {
        let rest = end - bytes.len() as u64;
        file.by_ref().take(rest).read_to_end(&mut bytes)?;
        let is_object = matches!(bytes.trim_ascii_start().first(), None | Some(b'{'));
        ensure!(is_object && bytes.len() as u64 <= MAX_BYTES, FOREIGN);
    }
    Ok(bytes)
}

#[cfg(test)]
pub mod tests {
    use super::*;

    const FIXTURE: &str = include_str!("../fixtures/version-1.json");

    pub fn fixture() -> Results {
        Results::parse(FIXTURE.as_bytes()).unwrap()
    }

    fn error_of(text: &str) -> String {
        format!("{:#}", Results::parse(text.as_bytes()).unwrap_err())
    }

    #[test]
    fn version_1_opens() {
        let results = fixture();
        assert!(results.machine.emulated && results.machine.erms.is_none());
        assert!(results.describe().starts_with("bsdpipe 0.1.0 on Linux"));
        assert_eq!(results.parameters["direct"], "adaptive");
        let (cell, subject) = results.subjects().next().unwrap();
        assert_eq!(cell.title(), "stream, 64 KiB, two CPUs");
        assert_eq!(cell.ratio(subject, metric::RATE).unwrap().median, 3.0);
        // vmsplice is faster, but no rival.
        assert_eq!(cell.best_rival().unwrap().peer, "socket");
    }

    #[test]
    fn what_is_saved_loads_unchanged() {
        let folder = tempfile::tempdir().unwrap();
        let mut results = fixture();
        results.cells[0].series[0].record("new", 1234.56789);
        results.machine.erms = Some(false);
        results.module = Some("1.2.3".to_owned());
        results.save(folder.path()).unwrap();
        assert_eq!(Results::load(folder.path()).unwrap(), results);
        assert_eq!(results.cells[0].series[0].values("new"), [1234.57]);
    }

    #[test]
    fn additions_by_a_later_release_are_ignored() {
        let later = FIXTURE
            .replace("\"shown\"", "\"mascot\"")
            .replace("\"work\"", "\"colour\": [1], \"work\"");
        assert_eq!(Results::parse(later.as_bytes()).unwrap(), fixture());
    }

    #[test]
    fn a_newer_format_asks_for_a_newer_bsdpipe() {
        let message = error_of(r#"{"format": "bsdpipe-bench", "version": 2}"#);
        assert!(message.contains("version 2") && message.contains("use a newer one"));
    }

    #[test]
    fn reading_stops_at_the_limit_or_as_soon_as_it_is_in_vain() {
        for (length, byte, read) in [
            (0, 0, 4096),
            (0, b'{', MAX_BYTES + 1),
            (MAX_BYTES + 1, b'{', 0),
        ] {
            let mut endless = std::io::repeat(byte).take(2 * MAX_BYTES);
            let error = read_within_limit(length, &mut endless).err().unwrap();
            assert!(
                error
                    .to_string()
                    .contains(&format!("{} MiB", MAX_BYTES >> 20))
            );
            assert_eq!(2 * MAX_BYTES - endless.limit(), read);
        }
    }

    #[test]
    fn other_files_are_told_from_damaged_ones() {
        for text in ["", "[]", "{}", "<svg/>"] {
            assert!(error_of(text).contains("not a results file"), "{text}");
        }
        for text in [
            &FIXTURE[..FIXTURE.len() / 2],
            &FIXTURE.replace("\"version\"", "\"v\""),
            &FIXTURE.replace("\"cells\"", "\"c\""),
            &FIXTURE.replacen("\"rate\": [", "\"rate\": [1, ", 1),
            &FIXTURE.replacen("\"rate\": [", "\"rate\": [-", 1),
        ] {
            assert!(error_of(text).contains("damaged"), "{text}");
        }
    }
}
