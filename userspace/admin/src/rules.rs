// SPDX-License-Identifier: GPL-2.0

//! The value of the parameter `cgroups`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use crate::machine;

pub const PARAMETER: &str = "/sys/module/bsdpipe/parameters/cgroups";
pub const KINDS: [&str; 3] = ["linux", "default", "bulk"];

// The module's own limits. A saved value that broke them would keep it from loading.
const MAX_RULES: usize = 64;
const MAX_BYTES: usize = 4000;

/// The kind of pipe for each cgroup's path.
pub type Rules = BTreeMap<String, String>;

/// `None` if the module is not loaded, or is too old.
pub fn loaded() -> Result<Option<Rules>> {
    let text = Path::new(PARAMETER)
        .exists()
        .then(|| machine::read(PARAMETER));
    text.as_deref().map(parse).transpose()
}

pub fn parse(text: &str) -> Result<Rules> {
    let items = text.split(',').filter(|item| !item.trim().is_empty());
    let rules = items.map(|item| {
        let rule = item.rsplit_once('=');
        let (path, kind) = rule.with_context(|| format!("{item:?} is not PATH=KIND"))?;
        Ok((normalise(path)?, one_of(&KINDS, kind)?.into()))
    });
    rules.collect()
}

pub fn format(rules: &Rules) -> Result<String> {
    let mut items = rules.iter().map(|(path, kind)| format!("{path}={kind}"));
    let text = items.join(",");
    ensure!(
        rules.len() <= MAX_RULES && text.len() <= MAX_BYTES,
        "there may be {MAX_RULES} rules, in {MAX_BYTES} bytes: remove some, or give one to a slice"
    );
    Ok(text)
}

/// With one slash before each component, and no other.
pub fn normalise(path: &str) -> Result<String> {
    let mut components = path.trim().split('/').filter(|name| !name.is_empty());
    ensure!(
        !components.clone().any(|name| matches!(name, "." | "..")),
        "{path:?} has `.` or `..` in it: give the cgroup's whole path"
    );
    Ok(format!("/{}", components.join("/")))
}

/// The word that `text` is, but for case and spaces.
pub fn one_of(words: &[&'static str], text: &str) -> Result<&'static str> {
    let word = words
        .iter()
        .find(|word| word.eq_ignore_ascii_case(text.trim()));
    word.copied()
        .with_context(|| format!("{text:?} is none of {}", words.join(", ")))
}
