// SPDX-License-Identifier: GPL-2.0

//! The status in Prometheus's text format.

use std::fmt::Display;

use itertools::Itertools;

use super::Status;

/// The totals that are a metric each: its name, the total's name, and its help.
const PLAIN: [(&str, &str, &str); 7] = [
    ("pipes_total", "pipes_made", "Pipes made."),
    ("pipes_open", "pipes_open", "Pipes that are open."),
    (
        "memory_bytes",
        "memory_bytes",
        "Memory that open pipes hold.",
    ),
    (
        "zero_copy_in_bytes_total",
        "zero_copy_in_bytes",
        "Bytes spliced in with no copy.",
    ),
    (
        "zero_copy_out_bytes_total",
        "zero_copy_out_bytes",
        "Bytes spliced out with no copy.",
    ),
    (
        "sleeps_total",
        "sleeps",
        "Times that a reader or writer slept.",
    ),
    (
        "wakeups_saved_total",
        "wakeups_saved",
        "Wake-ups that were saved.",
    ),
];

pub fn format(status: &Status) -> String {
    let info = [("version", &status.version), ("mode", &status.mode)];
    let info = labels(&info.map(|(name, value)| (name, value.as_deref().unwrap_or("unknown"))));
    let rules = status.rules.iter();
    let rules = rules.map(|(path, kind)| (labels(&[("cgroup", path), ("kind", kind)]), 1));
    let paths = [("ring", "ring_bytes"), ("direct", "direct_bytes")].into_iter();
    let paths =
        paths.filter_map(|(path, total)| Some((labels(&[("path", path)]), status.total(total)?)));
    let causes = status.fallbacks.iter();
    let causes = causes.map(|(cause, count)| (labels(&[("cause", cause)]), count));
    let spun = status
        .total("spin_ns")
        .map(|nanoseconds| nanoseconds as f64 / 1e9);
    let plain = PLAIN.map(|(name, total, help)| single(name, help, status.total(total)));
    [
        single(
            "loaded",
            "1 if the module is loaded.",
            Some(u8::from(status.loaded)),
        ),
        metric(
            "info",
            "The module's version, and the mode.",
            status.loaded.then_some((info, 1)),
        ),
        single(
            "hooked",
            "1 if the kernel's calls are hooked.",
            status.hooked.map(u8::from),
        ),
        metric("rule_info", "A cgroup's kind of pipe.", rules),
        metric("bytes_total", "Bytes delivered.", paths),
        metric(
            "fallbacks_total",
            "Linux's pipes given in place of bsdpipes.",
            causes,
        ),
        single("spin_seconds_total", "Time spent spinning.", spun),
        plain.concat(),
    ]
    .concat()
}

fn single(name: &str, help: &str, value: Option<impl Display>) -> String {
    metric(name, help, value.map(|value| (String::new(), value)))
}

/// Each sample is its labels and its value. With none, the metric is left out.
fn metric<T: Display>(
    name: &str,
    help: &str,
    samples: impl IntoIterator<Item = (String, T)>,
) -> String {
    let name = format!("bsdpipe_{name}");
    let kind = if name.ends_with("_total") {
        "counter"
    } else {
        "gauge"
    };
    let mut lines = samples
        .into_iter()
        .map(|(labels, value)| format!("{name}{labels} {value}\n"));
    match lines.join("") {
        none if none.is_empty() => none,
        lines => format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{lines}"),
    }
}

fn labels(labels: &[(&str, &str)]) -> String {
    let mut labels = labels.iter().map(|(name, value)| {
        let value = escape::text(value)
            .replace('\\', r"\\")
            .replace('"', r#"\""#);
        format!("{name}=\"{value}\"")
    });
    format!("{{{}}}", labels.join(","))
}
