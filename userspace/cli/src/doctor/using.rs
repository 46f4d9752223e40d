// SPDX-License-Identifier: GPL-2.0

//! Can this user make a pipe, and does a program under the launcher get one?

use std::env;
use std::process::Command;

use anyhow::{Context, bail, ensure};

use super::{Finding, complaint};

/// Prints the counters of a pipe that has carried two bytes.
const PROBE: &str = "echo x | { read -r _ && cat /proc/self/fdinfo/0; }";

pub fn examine() -> Finding {
    match try_a_pair().and_then(|()| try_the_launcher()) {
        Ok(()) => Finding::Yes("a pipeline under `bsdpipe run` moved data on bsdpipe".into()),
        Err(error) => Finding::No(format!("{error:#}")),
    }
}

fn try_a_pair() -> anyhow::Result<()> {
    bsdpipe::check_module()?;
    match bsdpipe::pipe() {
        Ok(_) => Ok(()),
        Err(error) if error.raw_os_error() == Some(libc::ENFILE) => bail!(
            "this user may make no more pipes: close some, or raise the parameter max_user_size"
        ),
        Err(error) => Err(error).context("cannot make a pipe"),
    }
}

fn try_the_launcher() -> anyhow::Result<()> {
    let output = Command::new(env::current_exe()?)
        .args(["run", "--", "sh", "-c", PROBE])
        .output()
        .context("cannot start the launcher")?;
    ensure!(output.status.success(), complaint(&output));
    ensure!(
        String::from_utf8_lossy(&output.stdout).contains("bsdpipe_ring_bytes:\t2\n"),
        "a shell under `bsdpipe run` got Linux's pipe: make sure that sh is linked dynamically, \
         and can load the file that `bsdpipe library` names"
    );
    Ok(())
}
