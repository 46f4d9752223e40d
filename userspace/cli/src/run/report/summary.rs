// SPDX-License-Identifier: GPL-2.0

//! What the report says. Each part is written in JSON and in text, side by side.

use bsdpipe_top::{Kind, Pipe, Pipeline, Recorder, Slowest, count, percent};
use comfy_table::{CellAlignment, Table, presets};
use itertools::Itertools;
use serde_json::{Value, json};

use super::pipes::{self, Ends, Stages, Totals};
use super::{fallbacks::Fallbacks, records::Records};
use crate::run::kind::Way;

// The JSON has no such limits.
const MAX_ROWS: usize = 20;
const MAX_PIPELINES: usize = 3;
const MAX_NAMES: usize = 3;
/// From this size up, a call is probably stdio's flush of a full buffer.
const FULL_BUFFER: u64 = 2048;
const SAMPLED: &str = "Stages, calls and Linux's pipes are sampled, so brief ones are missed.";
const ALL_SAMPLED: &str = "All is sampled, so brief pipes and last bytes are missed.\n\
    Exact totals need the module, in a release after 0.1.0, and /dev/bsdpipe-control.";

pub fn of(way: Way, top: &Recorder, records: &Records, fallbacks: &Fallbacks) -> (Value, String) {
    let report = top.report();
    let stages = report.pipelines.iter().flat_map(|it| &it.stages);
    let stages = Stages::from_iter(stages.map(|stage| (stage.pid, stage)));
    let own = report.pipelines.iter().flat_map(|it| &it.pipes);
    let own = Vec::from_iter(own.filter(|pipe| !top.inherited().contains(&pipe.key)));
    let totals = pipes::totals(&own, &stages, records);
    let causes = fallbacks.counts(records);

    let ours = totals.iter().filter(|it| it.0.0 == Kind::Bsdpipe);
    let ours = count(ours.map(|it| it.1.count).sum(), "bsdpipe");
    let linux = count(causes.values().sum(), "Linux pipe");
    let bulk = totals.iter().map(|it| it.1.bulk).sum();
    let how = match way {
        Way::Takeover => "under takeover",
        Way::Library => "with the preload library",
        Way::Linux => "with --linux",
        Way::Fallback => "with --fallback",
    };
    let (seconds, recorded) = (report.seconds, records.watch.is_some());
    let truncated = records.is_truncated || fallbacks.is_full();
    let mut json =
        json!({"seconds": seconds, "way": way, "recorded": recorded, "truncated": truncated});
    let mut heading = format!("bsdpipe: in {seconds:.2} s {how}, the job made {ours} and {linux}.");
    let inherited = Vec::from_iter(top.inherited().iter().map(|it| it.kind()));
    let inherited = |kind| inherited.iter().filter(|&&it| it == kind).count();
    #[rustfmt::skip]
    let remarks = [
        ("bulk_pipes", "had", bulk, "bulk pipe", " among them"),
        ("hidden_pipes", "also made", records.missed, "pipe", " that left no record: another user's, or too many at once"),
        ("inherited_bsdpipes", "inherited", inherited(Kind::Bsdpipe), "bsdpipe", ", not counted below"),
        ("inherited_linux_pipes", "inherited", inherited(Kind::Linux), "Linux pipe", ", made before the launcher started"),
    ];
    for (key, verb, number, noun, remark) in remarks {
        json[key] = number.into();
        let remark = format!("\nIt {verb} {}{remark}.", count(number, noun));
        heading.extend((number > 0).then_some(remark));
    }
    heading.extend(truncated.then_some("\nIt made more, which were too many to record."));

    let (values, rows): (Vec<_>, Vec<_>) = totals.iter().map(row).unzip();
    json["pipes"] = values.into();
    let headings = ["PIPE", "KIND", "COUNT", "BYTES", "RING", "DIRECT", "PAGES"];
    let mut text = vec![heading];
    text.extend((!rows.is_empty()).then(|| table(&headings, rows.into_iter().take(MAX_ROWS))));
    text.extend((totals.len() > MAX_ROWS).then(|| "--report=json has more rows.".into()));
    let mut add = |key: &str, parts: Vec<(Value, String)>, limit| {
        text.push(parts.iter().take(limit).map(|it| &it.1).join("\n"));
        json[key] = parts.into_iter().map(|it| it.0).collect();
    };
    // One stage alone holds only an inherited pipe, or a pipe to itself.
    let pipelines = report.pipelines.iter().filter(|it| it.stages.len() > 1);
    let cpu = |it: &Pipeline| it.stages.iter().map(|it| it.cpu_seconds).sum::<f64>();
    let pipelines = pipelines.sorted_by(|a, b| cpu(b).total_cmp(&cpu(a)));
    let pipelines = pipelines.map(stages_of).collect();
    add("pipelines", pipelines, MAX_PIPELINES);
    let causes = causes.into_iter().map(|(((cause, why), program), number)| {
        let json = json!({"cause": cause, "program": program, "count": number, "explanation": why});
        let (pipes, program) = (count(number, "Linux pipe"), escape::text(&program));
        (json, format!("Fall-back: {pipes} in {program}: {why}."))
    });
    add("fallbacks", causes.collect(), usize::MAX);
    let small = pipes::small_calls(&own, &stages).into_iter();
    let hints = small.sorted_by_key(|it| it.1).map(|it| hint(it, bulk > 0));
    add("hints", hints.rev().collect(), MAX_ROWS);
    text.push(if recorded { SAMPLED } else { ALL_SAMPLED }.into());
    let text = text.iter().map(|it| it.trim()).filter(|it| !it.is_empty());
    (json, text.format("\n\n").to_string())
}

fn row(((kind, names, path), totals): &(Ends, Totals)) -> (Value, Vec<String>) {
    let mut json = json!({"kind": kind, "writers": names[0], "readers": names[1], "path": path, "count": totals.count, "bytes": null});
    let [writers, readers] = names.each_ref().map(|names| match names.len() {
        0 => "-".into(),
        1..=MAX_NAMES => names.iter().join(","),
        _ => names.iter().take(MAX_NAMES).join(",") + ",...",
    });
    let link = path.as_ref().map_or("|".into(), |it| format!("> {it} >"));
    let label = escape::text(&format!("{writers} {link} {readers}"));
    let mut row = vec![label, "linux".into(), totals.count.to_string()];
    if *kind == Kind::Bsdpipe {
        let ([total, ring, direct, pages], exact) = (totals.bytes, !totals.is_partial);
        json["bytes"] =
            json!({"total": total, "ring": ring, "direct": direct, "pages": pages, "exact": exact});
        row[1] = "bsdpipe".into();
        row.extend(totals.bytes.map(|bytes| bytes.to_string()));
        row[3].insert_str(0, if exact { "" } else { ">=" });
    }
    (json, row)
}

fn stages_of(it: &Pipeline) -> (Value, String) {
    let rows = it.stages.iter().map(|stage| {
        let shares = [stage.cpu_share, stage.wait_share];
        let [cpu, wait] = shares.map(|it| it.map(percent).unwrap_or_default());
        vec![stage.label(&stage.name), stage.pid.to_string(), cpu, wait]
    });
    let mut text = table(&["STAGE", "PID", "CPU", "WAITING ON PIPES"], rows) + "\nSlowest stage: ";
    text += &match &it.slowest {
        Some(Slowest { stage, reason }) => {
            format!("{} ({}), {reason}.", stage.label(&stage.name), stage.pid)
        }
        None if it.idle => "none, as the pipeline was idle.".into(),
        None => "none stands out.".into(),
    };
    let needs_bulk = it.pipes.iter().any(Pipe::is_too_small);
    if needs_bulk {
        text += "\nHint: both sides of a pipe waited in turn. Try --bulk, whose pipes hold more.";
    }
    let json = json!({"stages": it.stages, "slowest": it.slowest, "idle": it.idle, "needs_bulk": needs_bulk});
    (json, text + "\n")
}

fn hint(small: ((String, usize), [u64; 2]), is_bulk: bool) -> (Value, String) {
    let ((program, side), [calls, bytes]) = small;
    let (call, mean) = (["write", "read"][side], (bytes + calls / 2) / calls);
    let cure = match mean {
        FULL_BUFFER.. if is_bulk => "If it uses stdio, try --buffer 64K",
        FULL_BUFFER.. => "Try --bulk, and if it uses stdio, --buffer 64K",
        _ => "Larger calls would save more than any pipe can",
    };
    let json = json!({"program": program, "call": call, "calls": calls, "mean_bytes": mean});
    let (program, size) = (escape::text(&program), count(mean as usize, "byte"));
    let text = format!("Hint: {program} made {calls} or more {call}s of about {size}. {cure}.");
    (json, text)
}

/// The first column is aligned to the left, and the others to the right.
fn table(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    table.set_header(headings).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if index > 0 {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}
