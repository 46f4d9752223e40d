// SPDX-License-Identifier: GPL-2.0

//! The command line of `bsdpipe run`.

use std::ffi::OsString;
use std::path::PathBuf;

use super::report::Format;

const MAX_BUFFER: u64 = 64 << 20;

#[derive(clap::Args)]
#[command(
    override_usage = "bsdpipe run [OPTIONS] [--] <CMD>...\n       bsdpipe run [OPTIONS] -c <LINE>"
)]
pub struct Arguments {
    /// Run LINE with /bin/sh, in place of CMD
    #[arg(short = 'c', value_name = "LINE", conflicts_with = "command")]
    pub line: Option<OsString>,
    /// Give the job pipes of 1 MiB with a block size of 64 KiB: for data pipelines, not for services
    ///
    /// The stages of a pipeline then make fewer calls, and wait less for each other. But programs
    /// buffer up to 64 KiB, so log lines come late, and are lost if the program is terminated. More
    /// data is in flight when a reader dies, and full pipes take more memory.
    #[arg(long, conflicts_with = "linux")]
    pub bulk: bool,
    /// Give CMD and its children Linux's pipes, whatever takeover or an outer launcher says
    #[arg(long)]
    pub linux: bool,
    /// If bsdpipes cannot be had, warn once and run CMD on Linux's pipes
    #[arg(long, conflicts_with = "linux")]
    pub fallback: bool,
    /// Give stdio buffers of SIZE, such as 64K, to each standard input and output that is a pipe
    ///
    /// Programs that use C's stdio then make fewer calls, and their output comes later.
    #[arg(long, value_name = "SIZE", value_parser = parse_buffer)]
    pub buffer: Option<u64>,
    /// When CMD ends, describe its pipes, its slowest stage and its fall-backs on standard error
    ///
    /// The launcher then stays as CMD's parent. It passes signals on, and stops and ends as CMD does.
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, require_equals = true, default_missing_value = "text")]
    pub report: Option<Format>,
    /// Write the report to FILE, not to standard error
    #[arg(long, value_name = "FILE", requires = "report")]
    pub report_file: Option<PathBuf>,
    /// The program and its arguments
    #[arg(
        required_unless_present = "line",
        trailing_var_arg = true,
        value_name = "CMD"
    )]
    command: Vec<OsString>,
}

impl Arguments {
    /// The program and its arguments, with or without `-c`.
    pub fn command(&self) -> Vec<OsString> {
        match &self.line {
            Some(line) => vec!["/bin/sh".into(), "-c".into(), "--".into(), line.clone()],
            None => self.command.clone(),
        }
    }
}

fn parse_buffer(text: &str) -> Result<u64, &'static str> {
    match parse_size::Config::new().with_binary().parse_size(text) {
        Ok(size @ 1..=MAX_BUFFER) => Ok(size),
        _ => Err("give a number of bytes from 1 to 64M, such as 64K"),
    }
}
