// SPDX-License-Identifier: GPL-2.0

//! Makes up a script of one or two pipelines, each with one stage that is slow by construction.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use fastrand::Rng;

use crate::stage::Style;

/// Milliseconds for a block: the slow stage's, and a decoy's, which is busy a third of the time.
const SLOW: u32 = 24;
const DECOY: u32 = 8;

pub struct Script {
    pub text: String,
    /// Each is on the command line of a slow stage, which makes the file once data flows.
    pub marks: Vec<PathBuf>,
}

struct Generator<'a> {
    random: Rng,
    program: &'a Path,
    folder: &'a Path,
    scale: u32,
    has_log: bool,
    marks: Vec<PathBuf>,
}

impl Script {
    /// `program` is this one, and the script's files go in `folder`. Costs are multiplied by `scale`.
    pub fn generate(seed: u64, scale: u32, program: &Path, folder: &Path) -> Self {
        let mut random = Rng::with_seed(seed);
        let has_log = random.u8(..4) == 0;
        let mut generator = Generator {
            random,
            program,
            folder,
            scale,
            has_log,
            marks: Vec::new(),
        };
        let mut text = generator.pipeline();
        if has_log {
            text = format!(
                "{{ {text} {} wait; }} 2>&1 | tee /dev/null &",
                generator.pipeline()
            );
        }
        Self {
            text: text + " wait",
            marks: generator.marks,
        }
    }
}

impl Generator<'_> {
    fn pipeline(&mut self) -> String {
        let length = self.random.usize(2..=5);
        let (slow, decoy) = (self.random.usize(..length), self.random.usize(..2 * length));
        let mut text = String::new();
        for place in 0..length {
            let mut stage = match place {
                _ if place == slow => self.slow_stage(),
                _ if place == decoy => self.own_stage(DECOY),
                _ => self.fast_stage(),
            };
            if place == 0 {
                text = stage + " </dev/zero";
                continue;
            }
            // A branch inherits the ends that the `tee` holds.
            match self.random.u8(..10) {
                0 => stage = format!("tee >({stage} >/dev/null)"),
                1 => stage = format!("tee >({stage} >/dev/null) >(cksum)"),
                2 => stage = format!("timeout --foreground 1000 {stage}"),
                _ => {}
            }
            text = if self.random.u8(..8) == 0 {
                let fifo = self.folder.join(format!("fifo-{}", self.random.u32(..)));
                let fifo = fifo.display();
                format!("mkfifo {fifo}; {text} >{fifo} & <{fifo} {stage}")
            } else {
                format!("{text} | {stage}")
            };
        }
        // `wc` holds the log as its output, and never writes.
        text + self.pick(&[" >/dev/null &", " | wc -c &"])
    }

    fn slow_stage(&mut self) -> String {
        let mark = self.folder.join(format!("slow-{}", self.marks.len()));
        let text = format!("{} --slow {}", self.own_stage(SLOW), mark.display());
        self.marks.push(mark);
        text
    }

    fn fast_stage(&mut self) -> String {
        match self.random.bool() {
            true => self
                .pick(&["cat", "pv -q", "dd bs=4K", "dd bs=1M", "tr a b"])
                .into(),
            false => self.own_stage(0),
        }
    }

    fn own_stage(&mut self, cost: u32) -> String {
        let style = self
            .pick(Style::value_variants())
            .to_possible_value()
            .unwrap();
        let (compute, burst) = (self.pick(&["", "", " --compute"]), self.pick(&[1, 1, 2, 8]));
        let log = if self.has_log {
            self.pick(&["", " --log"])
        } else {
            ""
        };
        let (program, style) = (self.program.display(), style.get_name());
        let cost = cost * self.scale;
        format!("{program} stage {style} --cost {cost} --burst {burst}{compute}{log}")
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }
}
