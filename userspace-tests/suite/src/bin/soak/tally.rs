// SPDX-License-Identifier: GPL-2.0

//! What ran, mostly by the pipes' own counters, and what has yet to run.

use suite::{counters::Counters, prelude::*};

use crate::{flips::Phase, parameters::SPLICE, pipes::Origin, relay::Relay, shared::Count};

/// After this many sessions under `takeover=all`, chance is no excuse for a path that was not taken.
const LONG_RUN: usize = 100;

pub struct Tally {
    origins: [Pipes; Origin::ALL.len()],
    pub relays: [Relayed; Relay::ALL.len()],
    pub modes: [Foreign; SPLICE.len()],
    pub phases: [Stays; Phase::ALL.len()],
    pub kills: Count,
    pub cuts: Count,
}

/// The sum of some pipes' counters.
struct Pipes {
    linux: Count,
    bsdpipes: Count,
    bulk: Count,
    ring: Count,
    direct: Count,
    zero_copy_in: Count,
    loans: Count,
    recalls: Count,
}

pub struct Relayed {
    runs: Count,
    /// The bytes put into a bsdpipe under each value of `splice`.
    pub by_mode: [Count; SPLICE.len()],
    /// Of the pipe that it drains.
    zero_copy_out: Count,
    /// Of the pipe that it fills.
    zero_copy_in: Count,
    daemon: Pipes,
}

/// The bytes in a sample of the calls that put a file's or a process's pages into a bsdpipe.
pub struct Foreign {
    pub sampled: Count,
    pub referred: Count,
}

pub struct Stays {
    pub entered: Count,
    pub milliseconds: Count,
    /// Those that began in the phase, and have ended.
    pub sessions: Count,
}

impl Pipes {
    fn add(&self, seen: Option<Counters>) {
        let Some(seen) = seen else {
            return self.linux.add(1);
        };
        self.bsdpipes.add(1);
        self.bulk.add(seen.bulk);
        self.ring.add(seen.ring_bytes);
        self.direct.add(seen.direct_bytes);
        self.zero_copy_in.add(seen.zero_copy_in_bytes);
        self.loans.add(seen.loans);
        self.recalls.add(seen.recalls);
    }

    fn cells(&self) -> [String; 8] {
        [
            number(&self.linux),
            number(&self.bsdpipes),
            number(&self.bulk),
            mib(&self.ring),
            mib(&self.direct),
            mib(&self.zero_copy_in),
            number(&self.loans),
            number(&self.recalls),
        ]
    }
}

impl Tally {
    /// Linux's pipe has no counters.
    pub fn add_pipe(&self, origin: Origin, seen: Option<Counters>) {
        self.origins[origin as usize].add(seen);
    }

    pub fn add_relay(&self, relay: Relay, from: Option<Counters>, to: Option<Counters>) {
        let row = &self.relays[relay as usize];
        row.runs.add(1);
        row.zero_copy_out
            .add(from.map_or(0, |seen| seen.zero_copy_out_bytes));
        row.zero_copy_in
            .add(to.map_or(0, |seen| seen.zero_copy_in_bytes));
    }

    pub fn add_daemon_pipe(&self, relay: Relay, seen: Counters) {
        self.relays[relay as usize].daemon.add(Some(seen));
    }

    /// What every run must show, and this one has not yet.
    pub fn missing(&self) -> Vec<String> {
        let mut needs = self.kinds();
        if self.phases[Phase::All as usize].sessions.get() >= LONG_RUN {
            needs.extend(self.paths());
        }
        let unmet = needs.into_iter().filter(|&(count, _)| count == 0);
        unmet.map(|(_, what)| what).collect()
    }

    /// The counts that show that each kind of traffic has run, with their names.
    fn kinds(&self) -> Vec<(usize, String)> {
        let mut needs = Vec::new();
        for (origin, row) in Origin::ALL.into_iter().zip(&self.origins) {
            needs.push(match origin {
                Origin::Linux => (row.linux.get(), "a pipe of Linux's in a chain".into()),
                _ => (row.ring.get(), format!("ring bytes in a {origin:?}")),
            });
        }
        for relay in Relay::ALL {
            let row = &self.relays[relay as usize];
            let bytes = row.by_mode.iter().map(Count::get).sum();
            needs.push((bytes, format!("{relay:?} filling a bsdpipe")));
            if relay.is_fuse() {
                needs.push((
                    row.daemon.ring.get(),
                    format!("{relay:?} splicing in its daemon"),
                ));
            }
        }
        for (index, mode) in SPLICE.iter().enumerate() {
            let bytes = self.relays.iter().map(|row| row.by_mode[index].get());
            needs.push((bytes.sum(), format!("a relay under splice={mode}")));
        }
        for (phase, row) in Phase::ALL.iter().zip(&self.phases) {
            needs.push((row.entered.get(), format!("a flip to {phase:?}")));
        }
        let sum =
            |count: fn(&Pipes) -> &Count| self.origins.iter().map(count).map(Count::get).sum();
        let unhooked = &self.phases[Phase::Unhooked as usize];
        needs.extend([
            (sum(|row| &row.bulk), "a bulk pipe".into()),
            (sum(|row| &row.direct), "direct bytes".into()),
            (sum(|row| &row.recalls), "a recall".into()),
            (sum(|row| &row.zero_copy_in), "pages passed in".into()),
            (unhooked.sessions.get(), "a session with no hooks".into()),
        ]);
        needs
    }

    /// The same for each kind on each of its paths.
    fn paths(&self) -> Vec<(usize, String)> {
        let mut needs = Vec::new();
        for origin in [Origin::PipeCall, Origin::TmpfsFifo] {
            let bytes = self.origins[origin as usize].direct.get();
            needs.push((bytes, format!("direct bytes in a {origin:?}")));
        }
        for relay in Relay::ALL {
            let row = &self.relays[relay as usize];
            let mut need =
                |count: &Count, what: &str| needs.push((count.get(), format!("{relay:?} {what}")));
            for (mode, bytes) in SPLICE.iter().zip(&row.by_mode) {
                need(bytes, &format!("under splice={mode}"));
            }
            need(&row.zero_copy_in, "passing pages in");
            if relay.passes_pages() {
                need(&row.zero_copy_out, "passing pages out");
            }
            if relay.is_fuse() {
                need(&row.daemon.zero_copy_in, "passing pages in its daemon");
            }
        }
        for (mode, row) in SPLICE.into_iter().zip(&self.modes) {
            needs.push(match mode {
                Splice::Copy => (row.sampled.get(), format!("copies under splice={mode}")),
                _ => (
                    row.referred.get(),
                    format!("references under splice={mode}"),
                ),
            });
        }
        let [all, others @ ..] = self.phases.each_ref().map(|row| row.milliseconds.get());
        let lead = all.saturating_sub(others.iter().sum());
        needs.push((lead, "most of the time under takeover=all".into()));
        needs
    }

    pub fn print(&self) {
        let headings = [
            "Linux's",
            "bsdpipes",
            "bulk",
            "ring",
            "direct",
            "passed in",
            "loans",
            "recalls",
        ];
        println!("# Sizes are in MiB. Passed bytes went in or out as pages, with no copy.");
        print_row("Pipes", headings);
        for (origin, row) in Origin::ALL.iter().zip(&self.origins) {
            print_row(&format!("  {origin:?}"), row.cells());
        }
        for &relay in Relay::ALL.iter().filter(|relay| relay.is_fuse()) {
            let mut cells = self.relays[relay as usize].daemon.cells();
            // A daemon's pipes are found by their counters.
            cells[0] = "-".into();
            print_row(&format!("  {relay:?} daemon"), cells);
        }

        let [auto, copy, refer] = SPLICE.map(|mode| mode.to_string());
        let headings = ["runs", &auto, &copy, &refer, "passed out", "passed in"];
        print_row("Relays", headings);
        for relay in Relay::ALL {
            let row = &self.relays[relay as usize];
            let sizes = row.by_mode.iter();
            let sizes = sizes.chain([&row.zero_copy_out, &row.zero_copy_in]);
            let cells = [number(&row.runs)].into_iter().chain(sizes.map(mib));
            print_row(&format!("  {relay:?}"), cells);
        }

        print_row("Foreign pages", ["sampled", "referred"]);
        for (mode, row) in SPLICE.iter().zip(&self.modes) {
            let cells = [mib(&row.sampled), mib(&row.referred)];
            print_row(&format!("  splice={mode}"), cells);
        }

        print_row("Takeover", ["flips", "seconds", "sessions"]);
        for (phase, row) in Phase::ALL.iter().zip(&self.phases) {
            let seconds = format!("{:.1}", row.milliseconds.get() as f64 / 1000.0);
            let cells = [number(&row.entered), seconds, number(&row.sessions)];
            print_row(&format!("  {phase:?}"), cells);
        }
        let (kills, cuts) = (self.kills.get(), self.cuts.get());
        println!("# {kills} kills, of which {cuts} cut a session short");
    }
}

fn number(count: &Count) -> String {
    count.get().to_string()
}

fn mib(bytes: &Count) -> String {
    format!("{:.1}", bytes.get() as f64 / MIB as f64)
}

fn print_row(name: &str, cells: impl IntoIterator<Item = impl AsRef<str>>) {
    let pad = |line, cell: &str| format!("{line}{cell:>11}");
    let line = cells
        .into_iter()
        .fold(format!("# {name:20}"), |line, cell| {
            pad(line, cell.as_ref())
        });
    println!("{line}");
}
