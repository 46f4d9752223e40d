// SPDX-License-Identifier: GPL-2.0

//! `bsdpipe run`.

use std::ffi::OsString;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    bsdpipe::check_module()?;
    anyhow::bail!(
        "cannot run {:?}: this build has no preload library",
        arguments.command[0]
    )
}
