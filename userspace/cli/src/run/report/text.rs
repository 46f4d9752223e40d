// SPDX-License-Identifier: GPL-2.0

//! The report for a person. Every name is the job's own text, and is escaped.

use comfy_table::{CellAlignment, Table, presets};
use itertools::Itertools;

use super::summary::{Ends, Fallback, Hint, PipeGroup, Pipeline, Summary};
use crate::run::kind::Way;

const MAX_GROUPS: usize = 20;
const MAX_PIPELINES: usize = 3;
const MAX_NAMES: usize = 3;
/// From this size up, a call is probably stdio's flush of a full buffer.
const FULL_BUFFER: u64 = 2048;

const LIMITS: &str = "Can be missed: short-lived pipes of static, Go and setuid programs, and of those\n\
    that lack the launcher's environment. Stages are sampled.";

pub fn render(summary: &Summary) -> String {
    let mut pipelines = up_to(MAX_PIPELINES, &summary.pipelines, "pipeline", |shown| {
        shown.iter().map(pipeline).join("\n\n")
    });
    if pipelines.is_empty() && !summary.pipes.is_empty() {
        pipelines =
            "Slowest stage: unknown, as no pipeline lasted long enough to be sampled.".into();
    }
    let sections = [
        heading(summary),
        up_to(MAX_GROUPS, &summary.pipes, "row", pipes),
        pipelines,
        summary.fallbacks.iter().map(fallback).join("\n"),
        summary
            .hints
            .iter()
            .map(|it| hint(it, summary.bulk_pipes > 0))
            .join("\n"),
        LIMITS.into(),
    ];
    sections
        .iter()
        .filter(|section| !section.is_empty())
        .join("\n\n")
}

fn heading(summary: &Summary) -> String {
    let made = |kind| {
        let groups = summary.pipes.iter().filter(|group| group.ends.kind == kind);
        groups.map(|group| group.count).sum()
    };
    let way = match summary.way {
        Way::Takeover => "under takeover",
        Way::Library => "with the preload library",
        Way::Linux => "with --linux",
        Way::Fallback => "with --fallback",
    };
    let mut text = format!(
        "bsdpipe: in {:.2} s {way}, the job made {} and {}.",
        summary.seconds,
        count(made("bsdpipe"), "bsdpipe"),
        count(made("linux"), "Linux pipe"),
    );
    for (number, noun, verb, remark) in [
        (summary.bulk_pipes, "bulk pipe", "had", " among them"),
        (
            summary.hidden_pipes,
            "pipe",
            "also made",
            " that /proc does not show to this user",
        ),
        (
            summary.inherited_bsdpipes,
            "bsdpipe",
            "inherited",
            ", not counted below",
        ),
        (
            summary.inherited_linux_pipes,
            "Linux pipe",
            "inherited",
            ", made before the launcher started",
        ),
    ] {
        if number > 0 {
            text += &format!("\nIt {verb} {}{remark}.", count(number, noun));
        }
    }
    if summary.truncated {
        text += "\nIt made more, which were too many to record.";
    }
    text
}

fn pipes(groups: &[PipeGroup]) -> String {
    let rows = groups.iter().map(|group| {
        let mut row = vec![
            label(&group.ends),
            group.ends.kind.into(),
            group.count.to_string(),
        ];
        if let Some(bytes) = &group.bytes {
            let bound = if bytes.exact { "" } else { ">=" };
            row.push(format!("{bound}{}", bytes.total));
            row.extend([bytes.ring, bytes.direct, bytes.pages].map(|part| part.to_string()));
        }
        row
    });
    table(
        &["PIPE", "KIND", "COUNT", "BYTES", "RING", "DIRECT", "PAGES"],
        rows,
    )
}

fn label(ends: &Ends) -> String {
    let names = |names: &[String]| match names.len() {
        0 => "?".into(),
        1..=MAX_NAMES => names.join(","),
        _ => names[..MAX_NAMES].join(",") + ",...",
    };
    let link = ends
        .path
        .as_ref()
        .map_or("|".into(), |path| format!("> {path} >"));
    escape::text(&format!(
        "{} {link} {}",
        names(&ends.writers),
        names(&ends.readers)
    ))
}

fn pipeline(pipeline: &Pipeline) -> String {
    let percent =
        |share: Option<f64>| share.map_or(String::new(), |share| format!("{:.0}%", share * 100.0));
    let rows = pipeline.stages.iter().map(|stage| {
        let (cpu, waiting) = (percent(stage.cpu_share), percent(stage.wait_share));
        vec![
            escape::text(&stage.name),
            stage.pid.to_string(),
            cpu,
            waiting,
        ]
    });
    let verdict = match &pipeline.slowest {
        Some(slowest) => {
            let name = escape::text(&slowest.stage.name);
            format!("{name} ({}), {}", slowest.stage.pid, slowest.reason)
        }
        None => "none stands out".into(),
    };
    let advice = match pipeline.needs_bulk {
        true => "\nHint: both sides of a pipe waited in turn. Try --bulk, whose pipes hold more.",
        false => "",
    };
    format!(
        "{}\nSlowest stage: {verdict}.{advice}",
        table(&["STAGE", "PID", "CPU", "WAITING ON PIPES"], rows)
    )
}

fn fallback(fallback: &Fallback) -> String {
    let (pipes, program) = (
        count(fallback.count, "Linux pipe"),
        escape::text(&fallback.program),
    );
    format!("Fall-back: {pipes} in {program}: {}.", fallback.explanation)
}

fn hint(hint: &Hint, is_bulk: bool) -> String {
    let Hint {
        call,
        calls,
        mean_bytes,
        ..
    } = *hint;
    let cure = match mean_bytes {
        FULL_BUFFER.. if is_bulk => "If it uses stdio, try --buffer 64K",
        FULL_BUFFER.. => "Try --bulk, and if it uses stdio, --buffer 64K",
        _ => "Larger calls would save more than any pipe can",
    };
    let (program, size) = (
        escape::text(&hint.program),
        count(mean_bytes as usize, "byte"),
    );
    format!("Hint: {program} made {calls} {call}s of about {size}. {cure}.")
}

/// Renders the first `limit` items, and counts the rest.
fn up_to<T>(limit: usize, items: &[T], noun: &str, render: impl Fn(&[T]) -> String) -> String {
    match items.split_at(limit.min(items.len())) {
        ([], _) => String::new(),
        (shown, []) => render(shown),
        (shown, rest) => format!(
            "{}\n--report=json has {} more.",
            render(shown),
            count(rest.len(), noun)
        ),
    }
}

/// The first column is aligned to the left, and the others to the right.
fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table
        .load_preset(presets::NOTHING)
        .set_header(header)
        .add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if index > 0 {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
