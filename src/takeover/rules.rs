// SPDX-License-Identifier: GPL-2.0

//! The `cgroups` parameter: rules such as `/system.slice/backup.service=bulk,/init.scope=linux`.
//!
//! A rule is a path, and holds no cgroup. So it also applies to one that is made later, or made again.

use crate::sys::{
    ftrace::PipeKind,
    param::{module_param, ParamOps},
    sync::RcuBox,
    task,
};
use core::{fmt, str};
use kernel::prelude::*;

const MAX_RULES: usize = 64;
/// sysfs passes at most a page, and cuts off what is longer.
const MAX_LEN: usize = 4000;

const KINDS: [(&str, PipeKind); 3] = [
    ("linux", PipeKind::Linux),
    ("default", PipeKind::Bsd),
    ("bulk", PipeKind::BsdBulk),
];

module_param! {
    "cgroups", 0o644, RULES: Rules = Rules(RcuBox::new()),
    "Kinds of pipe by cgroup, as PATH=KIND,... with the kinds linux, default and bulk (default none)"
}

/// Sorted by the components of their paths, so that a cgroup's rule comes just before its descendants'.
struct Rules(RcuBox<KVec<Rule>>);

struct Rule {
    /// The components of its path.
    names: KVec<KVec<u8>>,
    kind: (&'static str, PipeKind),
    /// Where it stood in the list that was given.
    position: usize,
}

/// The kind that the rule for the nearest ancestor of the current task's cgroup names.
pub(super) fn for_current_task() -> Option<PipeKind> {
    RULES
        .0
        .read(|rules, rcu| find(rules, task::cgroup_path(rcu)))?
}

fn find<'a>(mut rules: &[Rule], mut names: impl Iterator<Item = &'a [u8]>) -> Option<PipeKind> {
    let mut kind = None;
    // In each round, `rules` are those whose first `depth` components are the cgroup's.
    for depth in 0..MAX_LEN {
        let ends_here = rules.first().filter(|rule| rule.names.len() == depth);
        kind = ends_here.map(|rule| rule.kind.1).or(kind);
        let name = names.next();
        if name.is_none() || rules.is_empty() {
            break;
        }
        rules = rules.get(rules.partition_point(|rule| rule.name(depth) < name)..)?;
        rules = rules.get(..rules.partition_point(|rule| rule.name(depth) == name))?;
    }
    kind
}

impl Rule {
    fn parse(position: usize, text: &str) -> Result<Self> {
        let (given, kind) = text.rsplit_once('=').unwrap_or_default();
        let is_named = |(name, _): &(&str, _)| name.eq_ignore_ascii_case(kind.trim_ascii());
        let parts = given
            .trim_ascii()
            .split('/')
            .filter(|name| !name.is_empty());
        let is_bad = |name: &str| name == "." || name == ".." || name.contains(char::is_control);
        let is_path = given.starts_with('/') && !parts.clone().any(is_bad);
        let Some(kind) = KINDS.into_iter().find(is_named).filter(|_| is_path) else {
            let number = position + 1;
            pr_err!("cgroups: rule {number} is not /PATH=linux, /PATH=default or /PATH=bulk\n");
            return Err(EINVAL);
        };
        let mut names = KVec::new();
        for part in parts {
            let mut name = KVec::new();
            name.extend_from_slice(part.as_bytes(), GFP_KERNEL)?;
            names.push(name, GFP_KERNEL)?;
        }
        Ok(Self {
            names,
            kind,
            position,
        })
    }

    fn name(&self, depth: usize) -> Option<&[u8]> {
        self.names.get(depth).map(KVec::as_slice)
    }

    fn path(&self) -> impl Iterator<Item = &[u8]> {
        self.names.iter().map(KVec::as_slice)
    }
}

impl ParamOps for Rules {
    /// Of two rules for one path, the later stands.
    fn set(&self, text: &CStr) -> Result {
        let text = text.to_str().map_err(|_| EINVAL)?;
        let items = text
            .split(',')
            .map(str::trim_ascii)
            .filter(|item| !item.is_empty());
        if text.strip_suffix('\n').unwrap_or(text).len() > MAX_LEN
            || items.clone().count() > MAX_RULES
        {
            pr_err!("cgroups: the limit is {MAX_RULES} rules in {MAX_LEN} bytes; one rule can cover a whole slice\n");
            return Err(EINVAL);
        }
        let mut rules = KBox::new(
            KVec::<Rule>::with_capacity(MAX_RULES, GFP_KERNEL)?,
            GFP_KERNEL,
        )?;
        for (position, item) in items.enumerate() {
            let rule = Rule::parse(position, item)?;
            match rules.binary_search_by(|it| it.path().cmp(rule.path())) {
                Ok(index) => *rules.get_mut(index).ok_or(EINVAL)? = rule,
                Err(index) => rules.insert_within_capacity(index, rule)?,
            }
        }
        self.0
            .replace(Some(rules).filter(|rules| !rules.is_empty()));
        Ok(())
    }

    fn show(&self, out: &mut impl fmt::Write) -> fmt::Result {
        let show = |rules: &KVec<Rule>, _: &_| {
            let given = (0..MAX_RULES).filter_map(|at| rules.iter().find(|it| it.position == at));
            given.enumerate().try_for_each(|(index, rule)| {
                out.write_str(if index == 0 { "" } else { "," })?;
                for name in rule.path() {
                    write!(out, "/{}", str::from_utf8(name).map_err(|_| fmt::Error)?)?;
                }
                let root = if rule.names.is_empty() { "/" } else { "" };
                write!(out, "{root}={}", rule.kind.0)
            })
        };
        self.0.read(show).unwrap_or(Ok(()))
    }

    fn free(&self) {
        self.0.replace(None);
    }
}
