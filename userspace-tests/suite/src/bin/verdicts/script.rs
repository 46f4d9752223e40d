// SPDX-License-Identifier: GPL-2.0

//! Makes up a script of one or two pipelines, each with one stage that is slow by construction.
//! That may be several workers. Or it makes up an idle pipeline, which has no slow stage.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use fastrand::Rng;

use crate::stage::Style;

/// Milliseconds for a block: the slow stage's, and a decoy's, which is busy a third of the time.
const SLOW: u32 = 24;
const DECOY: u32 = 8;
/// Those of each of several workers, which together must outweigh an interpreter that feeds them.
const WORKER: u32 = 250;

/// Its arguments are the number of workers, the milliseconds for a task, `--slow` and the mark.
const POOL: &str = "import itertools, multiprocessing, sys, time
def begin(): open(sys.argv[4], \"a\").write(\"x\")
tasks = itertools.repeat((int(sys.argv[2]) / 1000, bytes(4096)))
def work(task): time.sleep(task[0]); return task
for _ in multiprocessing.Pool(int(sys.argv[1]), begin).imap(work, tasks): pass";

pub struct Script {
    pub text: String,
    /// Each is on the command line of a slow stage, whose processes add a byte to it once data flows.
    pub marks: Vec<PathBuf>,
    /// How many processes that is.
    pub workers: u64,
    /// Nothing flows, once the one mark has been made.
    pub is_idle: bool,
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
        let (kind, workers) = (generator.random.u8(..16), generator.random.u64(2..=4));
        let text = match kind {
            0 => generator.idle(),
            1 => {
                let (stage, last) = (generator.worker(), generator.fast_stage());
                format!("seq 9 | xargs -P {workers} -I @ sh -c 'exec {stage} </dev/zero' | {last}")
            }
            2 => {
                let stage = generator.worker();
                format!("yes | parallel --pipe -j {workers} --block 2M {stage} | wc -c")
            }
            3 => format!(
                "python3 -Sc '{POOL}' {workers} {} --slow {}",
                WORKER * scale,
                generator.mark()
            ),
            _ if has_log => {
                let [first, second] = [(); 2].map(|()| generator.pipeline());
                format!("{{ {first} {second} wait; }} 2>&1 | tee /dev/null")
            }
            _ => generator.pipeline(),
        };
        Self {
            text: text + "\nwait",
            marks: generator.marks,
            workers: if matches!(kind, 1..=3) { workers } else { 1 },
            is_idle: kind == 0,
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

    /// One line passes through, to show that all have started.
    fn idle(&mut self) -> String {
        let (relay, mark) = (self.own_stage(0), self.mark());
        format!("{{ echo; sleep 1000; }} | {relay} | {{ read -r; echo >{mark}; read -r; }}")
    }

    fn slow_stage(&mut self) -> String {
        format!("{} --slow {}", self.own_stage(SLOW), self.mark())
    }

    /// It sleeps, since several that computed would starve the other jobs.
    fn worker(&mut self) -> String {
        let (program, cost) = (self.program.display(), WORKER * self.scale);
        format!(
            "{program} stage blocking --cost {cost} --slow {}",
            self.mark()
        )
    }

    fn mark(&mut self) -> String {
        let mark = self.folder.join(format!("slow-{}", self.marks.len()));
        self.marks.push(mark.clone());
        mark.display().to_string()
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
