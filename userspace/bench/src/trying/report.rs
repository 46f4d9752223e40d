// SPDX-License-Identifier: GPL-2.0

//! What `bsdpipe try` prints.

use std::ffi::OsStr;

use bsdpipe_harness::stats::Estimate;
use itertools::Itertools;
use serde_json::{Value, json};

use super::job::Run;
use super::verdict::{Agreement, CPU, Rounds, TIME, Verdict};
use super::{BULK, DEFAULT, KINDS, LINUX, bound};
use crate::child::launcher_option;
use crate::machine::Machine;
use crate::options::Style;
use crate::table::{Page, Row};
use crate::units;

/// From this size, the pipe that takes the output may be the job's slowest part.
const LARGE_OUTPUT: u64 = 16 << 20;

pub struct Report<'a> {
    pub line: &'a OsStr,
    pub rounds: &'a Rounds,
    pub machine: Machine,
    /// Why bsdpipes were not tried, if they were not.
    pub unavailable: Option<String>,
    pub by_takeover: bool,
    pub interrupted: bool,
}

impl Report<'_> {
    pub fn text(&self) -> String {
        let rounds = self.rounds;
        let rows = (0..rounds.kinds()).map(|kind| {
            let estimate = |figure| Estimate::of(rounds.timed(kind, figure));
            let time = |seconds| units::time(seconds * 1e9);
            let ratio = |a, b, figure| rounds.ratio(a, b, figure).filter(|_| kind != LINUX);
            Row::default()
                .words("Pipes", KINDS[kind].0)
                .spread("Time", estimate(TIME), time)
                .spread("Speed", ratio(LINUX, kind, TIME), units::ratio)
                .spread("CPU time", estimate(CPU), time)
                .spread("CPU", ratio(kind, LINUX, CPU), units::ratio)
        });
        let mut page = Page::new(Style::default());
        let runs = rounds.timed(LINUX, TIME).len();
        let title =
            format!("Timed runs: {runs}. Medians, with any 95% intervals, and ratios to Linux's");
        page.table(&title, rows);
        page.lines(self.notes());
        // A line that needs escapes would not run as it is shown.
        let line = self
            .line
            .to_str()
            .filter(|line| escape::text(line) == *line);
        let command = self.command(&line.map_or("LINE".to_owned(), quote));
        let command = command.map(|command| format!("  {command}"));
        page.lines([self.conclusion()].into_iter().chain(command));
        page.finish()
    }

    pub fn json(&self) -> String {
        let rounds = self.rounds;
        let kinds = (0..rounds.kinds()).map(|kind| {
            let figure = |figure| {
                let values = rounds.timed(kind, figure);
                let mut object = estimate_json(Estimate::of(values.iter().copied()));
                object["runs"] = values.into();
                object
            };
            json!({
                "kind": KINDS[kind].0,
                "seconds": figure(TIME),
                "cpu_seconds": figure(CPU),
                "speed": estimate_json(rounds.ratio(LINUX, kind, TIME)),
                "cpu_ratio": estimate_json(rounds.ratio(kind, LINUX, CPU)),
                "bsdpipes": rounds.runs(kind).last().map(|run| run.proof),
            })
        });
        let report = json!({
            "line": self.line.to_string_lossy(),
            "machine": self.machine,
            "pipes_from": self.unavailable.is_none().then(|| self.source()),
            "kinds": kinds.collect_vec(),
            "output": rounds.output(),
            "status": rounds.status(),
            "bound": self.bound().map(|[time, cpu]| json!({"time": time, "cpu": cpu})),
            "interrupted": self.interrupted,
            "notes": self.notes(),
            "verdict": rounds.verdict(),
            "conclusion": self.conclusion(),
            "command": self.line.to_str().and_then(|line| self.command(&quote(line))),
        });
        escape::json(&format!("{report:#}\n"))
    }

    fn source(&self) -> &'static str {
        match self.by_takeover {
            true => "takeover",
            false => "library",
        }
    }

    /// The shares of the time and of the CPU time that any pipe could save.
    fn bound(&self) -> Option<[f64; 2]> {
        self.unavailable.as_ref()?;
        let time = self
            .rounds
            .timed(LINUX, |run| bound::time_share(run, self.machine.cpu_count));
        let cpu = self.rounds.timed(LINUX, bound::cpu_share);
        Some([Estimate::of(time)?.median, Estimate::of(cpu)?.median])
    }

    fn command(&self, line: &str) -> Option<String> {
        let kind = match self.rounds.verdict() {
            Verdict::Default => DEFAULT,
            Verdict::Bulk => BULK,
            Verdict::Differs => LINUX,
            _ => return None,
        };
        let option = launcher_option(KINDS[kind].1);
        let mut words = ["bsdpipe run"]
            .into_iter()
            .chain(option)
            .chain(["-c", line]);
        Some(words.join(" "))
    }

    fn conclusion(&self) -> String {
        let median = |a, b, figure| {
            self.rounds
                .ratio(a, b, figure)
                .map_or(f64::NAN, |it| it.median)
        };
        let gain = |name, kind| {
            let speed = match self.rounds.saves(kind, LINUX, TIME) {
                true => format!("{} as fast", units::ratio(median(LINUX, kind, TIME))),
                false => "no faster".to_owned(),
            };
            let cpu = units::ratio(median(kind, LINUX, CPU));
            format!("Use {name}: the job is {speed}, and takes {cpu} the CPU time.")
        };
        match self.rounds.verdict() {
            Verdict::Default => gain("the default bsdpipes", DEFAULT),
            Verdict::Bulk => gain("bulk pipes", BULK),
            Verdict::Linux => {
                "Keep Linux's pipes: bsdpipes gain nothing here, and cost something.".into()
            }
            Verdict::NoDifference => {
                "No difference: any change is under 2%, or within the noise.".into()
            }
            Verdict::TooFewRuns => {
                "Too few runs for a verdict on speed, which needs --runs 6 or more.".into()
            }
            Verdict::Differs => {
                "The results differ between the kinds of pipe. Keep this job on Linux's:".into()
            }
            Verdict::NoBsdpipes => {
                "The job sent nothing through a bsdpipe, so the times compare nothing.".into()
            }
            Verdict::OwnBsdpipes => {
                "The job makes its own bsdpipes, so the times compare nothing. \
                                     Take `bsdpipe run` out of it."
                    .into()
            }
            Verdict::Bound => {
                let [time, cpu] = self.bound().unwrap_or([f64::NAN; 2]).map(units::percent);
                format!(
                    "No pipe could save more than about {time} of this job's time, or {cpu} of its CPU time."
                )
            }
        }
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::from_iter(self.interrupted.then(|| "Interrupted.".to_owned()));
        notes.extend(
            self.unavailable
                .iter()
                .map(|why| format!("bsdpipes were not tried: {why}.")),
        );
        if let Some(first) = self.rounds.runs(LINUX).next() {
            self.note_results(first, &mut notes);
        }
        if self.rounds.kinds() > 1 {
            self.note_pipes(&mut notes);
        }
        notes.extend(self.machine.warning());
        notes
    }

    fn note_results(&self, first: &Run, notes: &mut Vec<String>) {
        let (rounds, bytes) = (self.rounds, first.output.bytes);
        let others = || {
            (DEFAULT..rounds.kinds())
                .flat_map(|kind| rounds.runs(kind).map(move |run| (KINDS[kind].0, run)))
        };
        notes.push(match rounds.output() {
            Agreement::Same if bytes == 0 => {
                "The job printed nothing. To compare its files, end the line with `; cksum FILE`."
                    .into()
            }
            Agreement::Same => format!("Every run printed the same {bytes} bytes."),
            Agreement::Varies => {
                "The output varies on Linux's pipes too, so it was not compared.".into()
            }
            Agreement::Differs => {
                let odd = others().filter(|(_, run)| run.output != first.output);
                let kinds = odd.map(|(kind, _)| kind).dedup().join(" and ");
                format!("The output on {kinds} pipes differs from that on Linux's.")
            }
        });
        let odd = others().find(|(_, run)| run.status != first.status);
        match (rounds.status(), odd) {
            (Agreement::Varies, _) => {
                notes
                    .push("The status varies on Linux's pipes too, so it was not compared.".into());
            }
            (_, Some((kind, run))) => {
                let (status, linux, errors) = (run.status, first.status, &run.errors);
                let note = format!(
                    "On {kind} pipes it ended with {status}, and on Linux's with {linux}.{errors}"
                );
                notes.extend(note.lines().map(String::from));
            }
            (_, None) => notes.push(format!("Every run ended with {}.", first.status)),
        }
        if rounds.verdict() == Verdict::Differs && rounds.runs(LINUX).count() == 1 {
            notes.push(
                "One run on Linux's pipes cannot show whether the job varies there too.".into(),
            );
        }
        if bytes >= LARGE_OUTPUT {
            let note = "So much output may hide a gain, as it goes through Linux's pipe to be compared. \
                        End the line with `| cksum`.";
            notes.push(note.into());
        }
    }

    fn note_pipes(&self, notes: &mut Vec<String>) {
        for kind in [DEFAULT, BULK] {
            let (name, runs) = (KINDS[kind].0, || self.rounds.runs(kind));
            let proof = runs().last().map(|run| run.proof).unwrap_or_default();
            notes.push(match self.rounds.is_proven(kind) {
                true => format!(
                    "Every run on {name} pipes used them. The last made {}, which carried {}{} bytes.",
                    proof.pipes + proof.missed,
                    if proof.missed > 0 { "at least " } else { "" },
                    proof.bytes,
                ),
                false => format!("Not every run on {name} pipes used any, so that kind is not judged."),
            });
            let is_short = |run: &Run| {
                run.proof.refused > 0 || kind == BULK && run.proof.bulk_pipes < run.proof.pipes
            };
            if runs().any(is_short) {
                notes.push(format!(
                    "Some {name} pipes were refused; is this user near max_user_size?"
                ));
            }
        }
        if !self.by_takeover {
            let note = "Without takeover, the pipes came from the preload library, \
                        which misses FIFOs, and static, Go and setuid programs.";
            notes.push(note.into());
        }
    }
}

fn estimate_json(estimate: Option<Estimate>) -> Value {
    json!({
        "median": estimate.map(|estimate| estimate.median),
        "interval": estimate.and_then(|estimate| estimate.interval),
    })
}

/// As one word for a shell.
fn quote(line: &str) -> String {
    format!("'{}'", line.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::super::verdict::tests::rounds;
    use super::*;

    fn report<'a>(line: &'a str, rounds: &'a Rounds) -> Report<'a> {
        Report {
            line: line.as_ref(),
            rounds,
            machine: Machine::default(),
            unavailable: None,
            by_takeover: true,
            interrupted: false,
        }
    }

    #[test]
    fn it_ends_with_the_gain_and_the_command() {
        let text = report("echo 'a' | wc", &rounds([100, 80, 50], [100, 90, 70])).text();
        let end = r"Use bulk pipes: the job is 2.00x as fast, and takes 0.70x the CPU time.
  bsdpipe run --bulk -c 'echo '\''a'\'' | wc'
";
        assert!(text.ends_with(end), "{text}");
        let text = report("a | b", &rounds([100; 3], [100, 80, 80])).text();
        assert!(
            text.ends_with("no faster, and takes 0.80x the CPU time.\n  bsdpipe run -c 'a | b'\n")
        );
    }

    #[test]
    fn controls_in_the_line_reach_no_terminal() {
        let rounds = rounds([100, 50, 50], [100; 3]);
        let report = report("a\n\u{9b}b", &rounds);
        assert!(report.text().ends_with("bsdpipe run -c LINE\n"));
        assert!(!report.json().contains('\u{9b}'));
        let json: Value = serde_json::from_str(&report.json()).unwrap();
        assert_eq!(json["command"], "bsdpipe run -c 'a\n\u{9b}b'");
        assert_eq!(
            json["kinds"][1]["speed"],
            json!({"median": 2.0, "interval": [2.0, 2.0]})
        );
    }
}
