// SPDX-License-Identifier: GPL-2.0

//! Real programs joined by a shell, with and without the launcher.

use std::fs::{self, File};
use std::io::Write;
use std::mem::MaybeUninit;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, io};

use anyhow::{Context, Result, bail, ensure};
use bsdpipe::Counters;
use bsdpipe_rig::{Layout, Peer};
use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::sched_setaffinity;
use tempfile::TempDir;

use crate::results::metric;

const BLOCK: usize = 256 << 10;
/// One 1280x720 picture in yuv420p.
const FRAME: usize = 1280 * 720 * 3 / 2;
/// The `--time` at which an emulated pipeline handles [`Pipeline::usual_count`] pieces.
const USUAL_TIME: Duration = Duration::from_millis(50);
/// How many times more a machine that is not emulated handles.
const HARDWARE_FACTOR: f64 = 8.0;
/// Keeps a long `--time` from filling the temporary folder.
const MAX_COUNT: usize = 4096;

/// `witness` runs a stage, and then saves the fdinfo of the pipe that the stage read. The shell
/// stops itself once it has started, so that its start can be timed apart from its work.
const PRELUDE: &str = r#"set -e -o pipefail
witness() { "$@"; mapfile -u 3 lines 3</proc/self/fdinfo/0; printf %s "${lines[@]}" >fdinfo; }
kill -STOP $$
"#;

const MAKEFILE: &str = "all: $(JOBS)\njob%:\n\t@seq 20000 | cksum\n";

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Pipeline {
    Cat,
    Tar,
    Ffmpeg,
    Text,
    Make,
    Loop,
    Pv,
}

impl Pipeline {
    /// `$1` is the number of pieces: blocks, frames or jobs.
    fn script(self) -> &'static str {
        match self {
            Self::Cat => "cat text | witness cksum",
            Self::Tar => "tar -c -f - files | witness zstd -1 >archive; cksum archive",
            Self::Ffmpeg => {
                "raw='-f rawvideo -pixel_format yuv420p -video_size 1280x720'
                 ffmpeg -v error -nostdin -f lavfi -i smptebars=size=1280x720 -frames:v $1 -pix_fmt yuv420p \
                 -f rawvideo - | witness ffmpeg -v error $raw -i - -f crc -"
            }
            Self::Text => "cat text | tr a-z A-Z | grep -v QQ | cut -d ' ' -f 2-6 | witness wc",
            // From version 4.4 the jobserver is a named FIFO unless a pipe is asked for.
            Self::Make => {
                "for ((job = 0; job < $1; job++)); do jobs+=\" job$job\"; done
                 make -j 4 $JOBSERVER JOBS=\"$jobs\" | witness cksum"
            }
            Self::Loop => {
                "for ((job = 1; job < $1; job++)); do echo $job | cat; done
                 echo last | witness cat"
            }
            Self::Pv => "cat text | pv -q | witness cksum",
        }
    }

    /// The number of pieces that takes about half a second in an emulator.
    fn usual_count(self) -> usize {
        match self {
            Self::Cat | Self::Pv => 160,
            Self::Tar | Self::Text => 24,
            Self::Ffmpeg => 48,
            Self::Make => 8,
            Self::Loop => 16,
        }
    }

    /// Bytes or jobs in a piece.
    fn units_per_piece(self) -> usize {
        match self {
            Self::Cat | Self::Tar | Self::Text | Self::Pv => BLOCK,
            Self::Ffmpeg => FRAME,
            Self::Make | Self::Loop => 1,
        }
    }

    /// A program that it needs and that is not on `PATH`. The core utilities are taken for granted.
    pub fn missing_program(self) -> Option<&'static str> {
        let programs: &[&str] = match self {
            Self::Cat | Self::Text | Self::Loop => &["bash"],
            Self::Tar => &["bash", "tar", "zstd"],
            Self::Ffmpeg => &["bash", "ffmpeg"],
            Self::Make => &["bash", "make"],
            Self::Pv => &["bash", "pv"],
        };
        let path = env::var_os("PATH").unwrap_or_default();
        let is_installed =
            |program| env::split_paths(&path).any(|folder| folder.join(program).is_file());
        programs
            .iter()
            .copied()
            .find(|&program| !is_installed(program))
    }

    fn write_input(self, folder: &Path, count: usize) -> io::Result<()> {
        match self {
            Self::Cat | Self::Text | Self::Pv => {
                let (mut file, block) = (File::create(folder.join("text"))?, text_block(0));
                (0..count).try_for_each(|_| file.write_all(&block))
            }
            Self::Tar => {
                fs::create_dir(folder.join("files"))?;
                (0..count).try_for_each(|n| {
                    fs::write(folder.join(format!("files/{n}")), text_block(n as u64))
                })
            }
            Self::Make => fs::write(folder.join("Makefile"), MAKEFILE),
            Self::Ffmpeg | Self::Loop => Ok(()),
        }
    }
}

/// A pipeline with its input made, ready to be timed.
pub struct Stage {
    pipeline: Pipeline,
    layout: Layout,
    count: usize,
    folder: TempDir,
    jobserver_option: &'static str,
    expected_output: Vec<u8>,
}

/// Of one run.
struct Times {
    /// Until the shell is ready, which with the launcher takes one more `exec`.
    start: Duration,
    /// From then on.
    elapsed: Duration,
    cpu: Duration,
}

impl Stage {
    /// The input grows with `time`. An untimed run warms the caches and gives the right output.
    pub fn new(pipeline: Pipeline, layout: Layout, time: Duration, emulated: bool) -> Result<Self> {
        let scale =
            time.div_duration_f64(USUAL_TIME) * if emulated { 1.0 } else { HARDWARE_FACTOR };
        let count = ((pipeline.usual_count() as f64 * scale) as usize).clamp(2, MAX_COUNT);
        let cure = "cannot write the input; set TMPDIR to a folder with more room";
        let folder = TempDir::with_prefix("bsdpipe-bench-").context(cure)?;
        pipeline.write_input(folder.path(), count).context(cure)?;
        let jobserver_option = match pipeline == Pipeline::Make && make_has_jobserver_styles()? {
            true => "--jobserver-style=pipe",
            false => "",
        };
        let mut stage = Self {
            pipeline,
            layout,
            count,
            folder,
            jobserver_option,
            expected_output: Vec::new(),
        };
        stage.execute(Peer::Pipe)?;
        stage.expected_output = stage.read("output")?;
        Ok(stage)
    }

    /// Times one run, and checks its output and the kind of pipe that it used.
    pub fn measure(&self, peer: Peer) -> Result<Vec<(&'static str, f64)>> {
        let Times {
            start,
            elapsed,
            cpu,
        } = self.execute(peer)?;
        ensure!(
            self.read("output")? == self.expected_output,
            "the output is not that of the first run"
        );

        let units = (self.count * self.pipeline.units_per_piece()) as f64;
        let mut figures = vec![
            (metric::RATE, units / elapsed.as_secs_f64()),
            (metric::CPU_NS, cpu.as_nanos() as f64 / units),
            (metric::START_NS, start.as_nanos() as f64),
        ];
        let counters = Counters::parse(&String::from_utf8_lossy(&self.read("fdinfo")?));
        match (peer.is_bsdpipe(), counters) {
            (false, None) => {}
            (false, Some(_)) => {
                bail!("the shell got a bsdpipe; start the benchmark outside `bsdpipe run`")
            }
            (true, Some(counters)) if counters.delivered_bytes() > 0 => {
                let share = counters.direct_bytes as f64 / counters.delivered_bytes() as f64;
                figures.push((metric::DIRECT_SHARE, share));
            }
            (true, _) => bail!("the data did not go through bsdpipe; is bash linked statically?"),
        }
        Ok(figures)
    }

    fn execute(&self, peer: Peer) -> Result<Times> {
        let mut command = Command::new("bash");
        if peer.is_bsdpipe() {
            command = Command::new(env::current_exe()?);
            command.args(["run", "--", "bash"]);
        }
        let script = format!("{PRELUDE}{}", self.pipeline.script());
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
        // SAFETY: The closure makes one system call, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(move || Ok(sched_setaffinity(None, &cpus)?)) };

        let launched = Instant::now();
        let shell = Pid::from_child(&command.spawn().context("cannot start the pipeline")?);
        let (status, cpu_at_start) = wait(shell, libc::WUNTRACED)?;
        ensure!(
            status.stopped_signal().is_some(),
            "the shell did not start ({status})"
        );
        let began = Instant::now();
        kill_process(shell, Signal::CONT)?;
        let (status, cpu_at_end) = wait(shell, 0)?;
        ensure!(status.success(), "the pipeline failed ({status})");
        Ok(Times {
            start: began - launched,
            elapsed: began.elapsed(),
            cpu: cpu_at_end.saturating_sub(cpu_at_start),
        })
    }

    fn read(&self, name: &str) -> Result<Vec<u8>> {
        fs::read(self.folder.path().join(name))
            .with_context(|| format!("cannot read the pipeline's {name}"))
    }
}

fn make_has_jobserver_styles() -> Result<bool> {
    let help = Command::new("make")
        .arg("--help")
        .output()
        .context("cannot run make")?;
    Ok(String::from_utf8_lossy(&help.stdout).contains("--jobserver-style"))
}

/// Waits for a child, and gives the CPU time so far of it and the children that it has waited for.
///
/// The split between user and system time is sampled, but the kernel scales the two so that their
/// sum is the scheduler's exact count.
fn wait(child: Pid, options: libc::c_int) -> Result<(ExitStatus, Duration)> {
    let (mut status, mut usage) = (0, MaybeUninit::<libc::rusage>::zeroed());
    let pid = child.as_raw_nonzero().get();
    // SAFETY: `status` and `usage` have room for what the call writes.
    let found = unsafe { libc::wait4(pid, &mut status, options, usage.as_mut_ptr()) };
    ensure!(found == pid, io::Error::last_os_error());
    // SAFETY: The struct holds only integers, and was zeroed.
    let usage = unsafe { usage.assume_init() };
    let duration =
        |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    let cpu = duration(usage.ru_utime) + duration(usage.ru_stime);
    Ok((ExitStatus::from_raw(status), cpu))
}

/// Lines of words from a small vocabulary, which compress about as well as prose.
fn text_block(seed: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let words: Vec<String> = (0..1000)
        .map(|n| (0..2 + n % 8).map(|_| random.lowercase()).collect())
        .collect();
    let mut block = Vec::with_capacity(BLOCK + 16);
    while block.len() < BLOCK {
        block.extend(words[random.usize(..words.len())].bytes());
        block.push(if random.u8(..10) == 0 { b'\n' } else { b' ' });
    }
    block.truncate(BLOCK);
    block
}
