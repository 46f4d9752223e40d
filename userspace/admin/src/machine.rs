// SPDX-License-Identifier: GPL-2.0

//! What the verbs ask of the machine, and how they speak to its user.

use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use bsdpipe::parameters::{TAKEOVER, Takeover};

pub fn is_loaded() -> bool {
    Path::new("/sys/module/bsdpipe").exists()
}

pub fn is_takeover_on() -> bool {
    TAKEOVER.get().is_ok_and(|mode| mode != Takeover::Off)
}

/// A file's text, or none: a kernel that lacks the feature lacks the file, and a process may end.
pub fn read(path: impl AsRef<Path>) -> String {
    let bytes = fs::read(path).unwrap_or_default();
    String::from_utf8_lossy(&bytes).trim().into()
}

/// In the hierarchy of cgroup v2.
pub fn cgroup_of(pid: u32) -> String {
    let text = read(format!("/proc/{pid}/cgroup"));
    let cgroup = text.lines().find_map(|line| line.strip_prefix("0::"));
    cgroup.unwrap_or("/").into()
}

/// One of the system's own programs.
pub fn tool(name: &str) -> Command {
    // An ordinary user's PATH lacks their directory.
    let mut path = env::var_os("PATH").unwrap_or_else(|| "/usr/bin".into());
    path.push(":/usr/sbin:/sbin");
    let mut command = Command::new(name);
    // modinfo would take a file in the working directory for the module.
    command.env("PATH", path).current_dir("/");
    command
}

/// What such a program prints, if it succeeds.
pub fn ask(name: &str, arguments: &[&str]) -> Result<String> {
    let output = tool(name).args(arguments).output();
    let output = output.with_context(|| format!("cannot run {name}"))?;
    let complaint = escape::text(String::from_utf8_lossy(&output.stderr).trim());
    ensure!(output.status.success(), "{name} failed: {complaint}");
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// As one word of a command that the user may paste.
pub fn quote(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into()
}

/// A reader such as `head` may leave early.
pub fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "bsdpipe: {}", escape::text(text));
}
