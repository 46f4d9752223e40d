// SPDX-License-Identifier: GPL-2.0

//! How often `bsdpipe top` is right, on generated jobs whose slow stages are known.
//!
//! With the module, every other job runs on bsdpipe. Without it, all run on Linux's pipes.

mod script;
mod stage;

use std::{
    env, fs,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{self, Child, Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use clap::Parser;
use nix::{
    sys::signal::{Signal, killpg},
    unistd::{Pid, getpgid},
};
use serde_json::Value;
use suite::{system, task::holds_within};

use script::Script;

/// How many must be right, each at the first look.
const PERCENT: usize = 98;
/// Jobs that run at once, so that they compete for the CPUs.
const BATCH: usize = 4;
/// For the pipes before the slow stage to fill.
const SETTLING: Duration = Duration::from_millis(300);

#[derive(Parser)]
enum Arguments {
    /// Judge `top` by one report on each job, and fail if too few are right
    Measure(Measure),
    /// Be a stage of such a job
    Stage(stage::Stage),
}

#[derive(clap::Args)]
struct Measure {
    #[arg(long, default_value_t = 400)]
    jobs: u64,
    /// That of the first job
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    /// Each slow stage was named, with its number of workers, and no other. Or an idle job was called so.
    Right,
    Wrong,
    NoVerdict,
}

struct Job {
    seed: u64,
    script: Script,
    folder: PathBuf,
    shell: Child,
}

fn main() -> Result<()> {
    match Arguments::parse() {
        Arguments::Measure(measure) => measure.run(),
        Arguments::Stage(stage) => stage.run(),
    }
}

impl Measure {
    fn run(&self) -> Result<()> {
        let mut outcomes = Vec::new();
        for seeds in Vec::from_iter(self.seed..self.seed + self.jobs).chunks(BATCH) {
            outcomes.extend(judge(seeds, system::slowdown())?);
        }
        let count = |outcome| outcomes.iter().filter(|&&other| other == outcome).count();
        let [right, wrong, none] = [Outcome::Right, Outcome::Wrong, Outcome::NoVerdict].map(count);
        println!(
            "{} jobs: {right} right, {wrong} wrong, {none} with no verdict",
            self.jobs
        );
        ensure!(
            100 * right >= PERCENT * outcomes.len(),
            "under {PERCENT}% are right"
        );
        Ok(())
    }
}

/// Runs those jobs at once, with all times multiplied by `scale`, and judges one report on them.
fn judge(seeds: &[u64], scale: u32) -> Result<Vec<Outcome>> {
    let mut jobs = Vec::new();
    // Workers go first, since their interpreters can take minutes to start beside stages that compute.
    for has_workers in [true, false] {
        for &seed in seeds {
            let folder = env::temp_dir().join(format!("verdicts-{}-{seed}", process::id()));
            let script = Script::generate(seed, scale, &env::current_exe()?, &folder);
            if (script.workers > 1) == has_workers {
                jobs.push(Job::start(seed, script, folder)?);
            }
        }
        let flows = || jobs.iter().all(Job::is_ready);
        ensure!(
            holds_within(Duration::from_secs(180) * scale, flows),
            "no data flows in one of {seeds:?}"
        );
    }
    thread::sleep(SETTLING * scale);
    let report = top(scale)?;
    Ok(jobs.iter().map(|job| job.judge(&report)).collect())
}

fn top(seconds: u32) -> Result<Value> {
    let seconds = seconds.to_string();
    let output = Command::new("bsdpipe")
        .args(["top", "--json", "--all", "--interval", &seconds])
        .stderr(Stdio::inherit())
        .output()?;
    Ok(serde_json::from_slice(&output.stdout)?)
}

impl Job {
    fn start(seed: u64, script: Script, folder: PathBuf) -> Result<Self> {
        fs::create_dir(&folder)?;
        let on_linux = seed % 2 == 1 || bsdpipe::check_module().is_err();
        let shell = Command::new("bsdpipe")
            .arg("run")
            .args(on_linux.then_some("--linux"))
            .args(["--", "bash", "-c", &script.text])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self {
            seed,
            script,
            folder,
            shell,
        })
    }

    fn is_ready(&self) -> bool {
        let mut marks = self.script.marks.iter().map(fs::metadata);
        marks.all(|mark| mark.is_ok_and(|mark| mark.len() >= self.script.workers))
    }

    fn group(&self) -> Pid {
        Pid::from_raw(self.shell.id() as i32)
    }

    /// Prints a miss, with the pipelines as `top` saw them.
    fn judge(&self, report: &Value) -> Outcome {
        let is_ours = |stage: &Value| {
            let pid = stage["pid"].as_i64().map(|pid| Pid::from_raw(pid as i32));
            pid.is_some() && getpgid(pid) == Ok(self.group())
        };
        let pipelines = report["pipelines"].as_array().into_iter().flatten();
        let stages = |pipeline: &Value| pipeline["stages"].as_array().cloned().unwrap_or_default();
        let pipelines = Vec::from_iter(pipelines.filter(|it| stages(it).iter().any(is_ours)));
        let named = pipelines.iter().map(|pipeline| &pipeline["slowest"]);
        let named = Vec::from_iter(named.filter(|slowest| !slowest.is_null()));
        let script = &self.script;
        let has_mark = |stage: &Value, mark: &PathBuf| {
            let command = stage["command"].as_str().unwrap_or_default();
            command.ends_with(&*mark.to_string_lossy())
        };
        // Wrappers and dispatchers have the mark on their command lines too.
        let is_slow = |stage: &&Value| {
            (stage["name"] == "verdicts" || stage["name"] == "python3")
                && script.marks.iter().any(|mark| has_mark(stage, mark))
                && stage["workers"] == script.workers
        };
        let is_idle = pipelines.iter().any(|pipeline| pipeline["idle"] == true);
        let is_named = |mark| named.iter().any(|stage| has_mark(stage, mark));
        let is_complete = match script.is_idle {
            true => is_idle,
            false => script.marks.iter().all(is_named),
        };
        let outcome = match (named.iter().all(is_slow), is_complete) {
            (true, true) => return Outcome::Right,
            (true, false) => Outcome::NoVerdict,
            (false, _) => Outcome::Wrong,
        };
        println!("job {}, {outcome:?}: {}", self.seed, self.script.text);
        pipelines.iter().for_each(|pipeline| println!("{pipeline}"));
        outcome
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        killpg(self.group(), Signal::SIGKILL).unwrap();
        self.shell.wait().unwrap();
        fs::remove_dir_all(&self.folder).unwrap();
    }
}
