// SPDX-License-Identifier: GPL-2.0

//! Runs a real pipeline in a shell, with or without the launcher, and its stages alone.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bsdpipe::{Counters, Mark};
use bsdpipe_harness::{Layout, Peer};
use itertools::Itertools;
use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::sched_setaffinity;
use tempfile::TempDir;

use super::Pipeline;
use crate::child::{launcher, wait};
use crate::figures::Figures;
use crate::results::metric;

/// The `--time` at which an emulated pipeline handles [`Pipeline::usual_count`] pieces.
const USUAL_TIME: Duration = Duration::from_millis(50);
/// How many times more a machine that is not emulated handles.
const HARDWARE_FACTOR: f64 = 8.0;
/// Keeps a long `--time` from filling the temporary folder.
const MAX_COUNT: usize = 4096;

/// The folder in which a pipeline may make files. They count as its output.
const EXTRACTED: &str = "extracted";

/// `save_fdinfo` runs a stage, and then saves the fdinfo of the pipe that the stage read. The shell
/// stops itself once it has started, so that its start can be timed apart from its work.
const PRELUDE: &str = r#"set -e -o pipefail
save_fdinfo() { "$@"; mapfile -u 3 lines 3</proc/self/fdinfo/0; printf %s "${lines[@]}" >fdinfo; }
kill -STOP $$
"#;

/// A pipeline with its input made, ready to be timed.
pub struct Workload {
    pipeline: &'static Pipeline,
    layout: Layout,
    count: usize,
    /// Where the shell runs.
    pub folder: TempDir,
    jobserver_option: &'static str,
    expected_output: Vec<u8>,
}

impl Workload {
    /// The input grows with `time`. An untimed run, through files in place of pipes, warms the caches
    /// and gives the right output.
    pub fn new(
        pipeline: &'static Pipeline,
        layout: Layout,
        time: Duration,
        emulated: bool,
    ) -> Result<Self> {
        let scale =
            time.div_duration_f64(USUAL_TIME) * if emulated { 1.0 } else { HARDWARE_FACTOR };
        let count = ((pipeline.usual_count as f64 * scale) as usize).clamp(2, MAX_COUNT);
        let advice = "cannot write the input; set TMPDIR to a folder with more room";
        let folder = TempDir::with_prefix("bsdpipe-bench-").context(advice)?;
        (pipeline.write_input)(folder.path(), count).context(advice)?;
        fs::create_dir(folder.path().join(EXTRACTED)).context(advice)?;
        let jobserver_option =
            match pipeline.programs.contains(&"make") && make_has_jobserver_styles()? {
                true => "--jobserver-style=pipe",
                false => "",
            };
        let mut workload = Self {
            pipeline,
            layout,
            count,
            folder,
            jobserver_option,
            expected_output: Vec::new(),
        };
        let script = format!("{}\n{}", pipeline.set_up, pipeline.script.through_files());
        let _ = workload.execute(Peer::Pipe, &script)?;
        workload.expected_output = workload.take_output()?;
        Ok(workload)
    }

    /// Times one run, and checks its output and the kind of pipe that it used.
    pub fn measure(&self, peer: Peer) -> Result<Figures> {
        self.measure_with(peer, "")
    }

    /// The same, after the shell has read `definitions`.
    pub fn measure_with(&self, peer: Peer, definitions: &str) -> Result<Figures> {
        let script = format!("{definitions}\n{}", self.pipeline.script.joined());
        let figures = self.execute(peer, &script)?;
        self.check_output()?;
        match (peer.is_bsdpipe(), self.last_pipe()?) {
            (false, None) => Ok(figures),
            (false, Some(_)) => {
                bail!("the shell got a bsdpipe; allow personality(2), or turn takeover off")
            }
            (true, Some(counters)) if counters.delivered_bytes() > 0 => {
                peer.prove_bulk(&counters)?;
                self.check_delivered(counters.delivered_bytes())?;
                let share = counters.direct_bytes as f64 / counters.delivered_bytes() as f64;
                Ok(figures
                    .with(metric::DIRECT_SHARE, share)
                    .with(metric::TAKEOVER, counters.takeover as f64))
            }
            (true, _) => bail!("the data did not go through bsdpipe; is bash linked statically?"),
        }
    }

    /// Times one run of a stage with no pipe. Its rate counts the whole pipeline's units.
    pub fn measure_stage(&self, index: usize) -> Result<Figures> {
        let figures = self.execute(Peer::Pipe, &self.pipeline.script.alone(index))?;
        if self.pipeline.script.is_last(index) {
            self.check_output()?;
        }
        Ok(figures)
    }

    /// The counters of the pipe into the last stage of the latest run, if that was a bsdpipe.
    pub fn last_pipe(&self) -> Result<Option<Counters>> {
        Ok(Counters::parse(&String::from_utf8_lossy(
            &self.read("fdinfo")?,
        )))
    }

    fn check_output(&self) -> Result<()> {
        ensure!(
            self.take_output()? == self.expected_output,
            "the output is not that of the first run"
        );
        Ok(())
    }

    fn check_delivered(&self, delivered: u64) -> Result<()> {
        if let Some(name) = self.pipeline.script.last_input() {
            let expected = fs::metadata(self.folder.path().join(name))?.len();
            ensure!(
                delivered == expected,
                "the last pipe delivered {delivered} bytes, not {expected}"
            );
        }
        Ok(())
    }

    /// What the latest run printed, and then the files that it extracted, which are removed.
    fn take_output(&self) -> Result<Vec<u8>> {
        let mut output = self.read("output")?;
        let entries = fs::read_dir(self.folder.path().join(EXTRACTED))?;
        let paths: BTreeSet<_> = entries.map_ok(|entry| entry.path()).try_collect()?;
        for path in paths {
            output.extend(fs::read(&path)?);
            fs::remove_file(path)?;
        }
        Ok(output)
    }

    fn execute(&self, peer: Peer, script: &str) -> Result<Figures> {
        let mut command = Command::new("bash");
        if peer.is_bsdpipe() {
            command = launcher(peer)?;
            command.args(["--", "bash"]);
        }
        let script = format!("{PRELUDE}{script}");
        command
            .args(["-c", &script, "bash", &self.count.to_string()])
            .current_dir(&self.folder)
            .env("LC_ALL", "C")
            .env("JOBSERVER", self.jobserver_option)
            .env_remove("MAKEFLAGS")
            .env_remove("MAKELEVEL")
            .stdin(Stdio::null())
            .stdout(File::create(self.folder.path().join("output"))?);
        let cpus = self.layout.all;
        let prepare = move || {
            // Not by `bsdpipe run --linux`, which would add to the start. The shell's fdinfo shows
            // whether a failure mattered.
            if !peer.is_bsdpipe() {
                let _ = Mark::Linux.set();
            }
            Ok(sched_setaffinity(None, &cpus)?)
        };
        // SAFETY: The closure only makes system calls, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(prepare) };

        let launched = Instant::now();
        let shell = Pid::from_child(&command.spawn().context("cannot start the pipeline")?);
        let (status, at_start) = wait(shell, libc::WUNTRACED)?;
        ensure!(
            status.stopped_signal().is_some(),
            "the shell did not start ({status})"
        );
        let began = Instant::now();
        kill_process(shell, Signal::CONT)?;
        let (status, at_end) = wait(shell, 0)?;
        ensure!(status.success(), "the pipeline failed ({status})");
        let (elapsed, cpu) = (began.elapsed(), at_end.cpu().saturating_sub(at_start.cpu()));
        let units = (self.count * self.pipeline.units_per_piece) as f64;
        Ok(Figures::default()
            .with(metric::RATE, units / elapsed.as_secs_f64())
            .with(metric::CPU_NS, cpu.as_nanos() as f64 / units)
            // Until the shell is ready, which with the launcher takes one more `exec`.
            .with(metric::START_NS, (began - launched).as_nanos() as f64))
    }

    fn read(&self, name: &str) -> Result<Vec<u8>> {
        fs::read(self.folder.path().join(name))
            .with_context(|| format!("cannot read the pipeline's {name}"))
    }
}

/// From version 4.4 the jobserver is a named FIFO unless a pipe is asked for.
fn make_has_jobserver_styles() -> Result<bool> {
    let help = Command::new("make")
        .arg("--help")
        .output()
        .context("cannot run make")?;
    Ok(String::from_utf8_lossy(&help.stdout).contains("--jobserver-style"))
}
