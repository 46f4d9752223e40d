// SPDX-License-Identifier: GPL-2.0

//! One run of the user's job.

use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bsdpipe_harness::Peer;
use itertools::Itertools;
use rustix::process::Pid;

use super::proof::{Proof, Watch};
use super::{Arguments, bound};
use crate::child::{self, Usage};

/// How much of the end of a failed run's standard error is shown.
const ERROR_BYTES: u64 = 1000;

#[derive(Clone, Default)]
pub struct Run {
    pub elapsed: Duration,
    pub usage: Usage,
    /// The user time of the thread that had most. It is measured only without the module.
    pub busiest: Duration,
    pub status: ExitStatus,
    pub output: Digest,
    /// The end of its standard error, escaped, in lines that each follow a newline.
    pub errors: String,
    pub proof: Proof,
}

/// Stands for an output of any length.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Digest {
    pub bytes: u64,
    pub hash: u64,
}

impl Digest {
    fn of(mut stream: impl Read) -> io::Result<Self> {
        let (mut hasher, mut bytes, mut buffer) = (DefaultHasher::new(), 0, [0; 1 << 16]);
        loop {
            match stream.read(&mut buffer) {
                Ok(0) => break,
                Ok(count) => {
                    hasher.write(&buffer[..count]);
                    bytes += count as u64;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        let hash = hasher.finish();
        Ok(Self { bytes, hash })
    }
}

pub struct Job<'a> {
    pub arguments: &'a Arguments,
    pub has_module: bool,
}

impl Job<'_> {
    pub fn prepare(&self) -> Result<()> {
        let Some(line) = &self.arguments.prepare else {
            return Ok(());
        };
        let mut shell = Command::new("/bin/sh");
        succeed(shell.args(["-c", "--"]).arg(line), "--prepare")
    }

    /// Every kind goes through the launcher, so that each pays for its start.
    pub fn run(&self, peer: Peer) -> Result<Run> {
        let errors = error_file()?;
        let watch = self.has_module.then(Watch::begin).transpose()?;
        let mut command = child::launcher(peer)?;
        command.arg("-c").arg(&self.arguments.line);
        command.stdin(Stdio::null()).stdout(Stdio::piped());
        command.stderr(errors.try_clone()?);

        let began = Instant::now();
        let mut job = command.spawn().context("cannot start the job")?;
        let (pid, stdout) = (Pid::from_child(&job), job.stdout.take());
        let finish = || -> Result<Run> {
            let output = Digest::of(stdout.expect("it is piped"))?;
            let (status, usage) = child::wait(pid, 0)?;
            Ok(Run {
                elapsed: began.elapsed(),
                usage,
                status,
                output,
                ..Run::default()
            })
        };
        let mut run = match watch {
            Some(watch) => {
                let run = finish()?;
                let proof = watch.end()?;
                Run { proof, ..run }
            }
            None => {
                let (run, busiest) = bound::busiest_thread_during(pid, finish);
                Run { busiest, ..run? }
            }
        };
        if !run.status.success() {
            run.errors = tail(errors)?;
        }
        ensure!(
            run.status.success() || peer.is_bsdpipe() || self.arguments.ignore_failure,
            "the job failed on Linux's pipes ({}); mend it, reset its files with --prepare, \
             or add --ignore-failure{}",
            run.status,
            run.errors
        );
        Ok(run)
    }
}

/// Tells a failure of the launcher, before anything has run, from one of the job.
pub fn check_launcher(peer: Peer) -> Result<()> {
    succeed(child::launcher(peer)?.args(["-c", ":"]), "the launcher")
}

fn succeed(command: &mut Command, name: &str) -> Result<()> {
    // Not a pipe, which a server that --prepare starts would keep open.
    let errors = error_file()?;
    command.stdin(Stdio::null()).stdout(Stdio::null());
    let status = command.stderr(errors.try_clone()?).status();
    let status = status.with_context(|| format!("cannot start {name}"))?;
    ensure!(
        status.success(),
        "{name} failed ({status}){}",
        tail(errors)?
    );
    Ok(())
}

fn error_file() -> Result<File> {
    tempfile::tempfile().context("cannot make a temporary file; set TMPDIR to a writable folder")
}

fn tail(mut file: File) -> io::Result<String> {
    let start = file.metadata()?.len().saturating_sub(ERROR_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(ERROR_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let indented = |line| format!("\n  {}", escape::text(line));
    Ok(text.lines().map(indented).join(""))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `Hasher` does not promise this, and the kinds of pipe do cut a stream differently.
    #[test]
    fn a_digest_goes_by_the_bytes_and_not_by_the_reads() {
        let mut data = Vec::from_iter((0..200_000).map(|index| (index % 251) as u8));
        let whole = Digest::of(&data[..]).unwrap();
        assert_eq!(whole.bytes, 200_000);
        for cut in [1, 7, 4097] {
            assert_eq!(Digest::of(data[..cut].chain(&data[cut..])).unwrap(), whole);
        }
        data.swap(70_000, 70_001);
        assert_ne!(Digest::of(&data[..]).unwrap(), whole);
    }
}
