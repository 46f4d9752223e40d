// SPDX-License-Identifier: GPL-2.0

//! Makes each call that takeover hooks. A compiler may have inlined one, and ftrace cannot tell.
//!
//! rustix makes the system calls itself, so a preloaded library cannot stand in for a hook.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};
use bsdpipe::is_bsdpipe;
use rustix::fs::{CWD, Mode, mkfifoat, sendfile};
use rustix::pipe::{self, IoSliceRaw, SpliceFlags};

/// The calls that did not reach the module. This thread must be one that takeover serves.
pub fn missed() -> Result<Vec<&'static str>> {
    let folder = tempfile::tempdir().context("cannot make a FIFO: set TMPDIR")?;
    let path = folder.path().join("fifo");
    mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR).context("cannot make a FIFO: set TMPDIR")?;
    let fifo = File::options().read(true).write(true).open(path)?;

    let (reader, writer) = any_bsdpipe()?;
    rustix::io::write(&writer, b"x")?;
    let spare = any_bsdpipe()?;
    let (socket, mut peer) = UnixStream::pair()?;
    peer.write_all(b"x")?;
    let (byte, flags) = ([IoSliceRaw::from_slice(b"x")], SpliceFlags::NONBLOCK);

    // Linux's own code refuses each of the last six, as it takes a bsdpipe for a plain file.
    // Those that write get a new pipe each, since a limit may leave it only one slot.
    // SAFETY: It is a writing end, so the call only reads the byte, which never changes.
    let vmspliced = unsafe { pipe::vmsplice(&spare.1, &byte, flags) };
    let calls = [
        ("pipe", is_bsdpipe(pipe::pipe()?.0)),
        ("a FIFO's open", is_bsdpipe(fifo)),
        ("F_GETPIPE_SZ", pipe::fcntl_getpipe_size(&reader).is_ok()),
        ("F_SETPIPE_SZ", pipe::fcntl_setpipe_size(&reader, 1).is_ok()),
        (
            "tee",
            pipe::tee(&reader, &any_bsdpipe()?.1, 1, flags) == Ok(1),
        ),
        (
            "splice",
            pipe::splice(&reader, None, &any_bsdpipe()?.1, None, 1, flags) == Ok(1),
        ),
        (
            "sendfile",
            sendfile(&any_bsdpipe()?.1, &socket, None, 1) == Ok(1),
        ),
        ("vmsplice", vmspliced == Ok(1)),
    ];
    Ok(calls
        .iter()
        .filter(|(_, arrived)| !arrived)
        .map(|&(call, _)| call)
        .collect())
}

/// Even if `pipe` is not hooked, the other calls can be tried.
fn any_bsdpipe() -> Result<(OwnedFd, OwnedFd)> {
    let ends = pipe::pipe()?;
    if is_bsdpipe(&ends.0) {
        return Ok(ends);
    }
    let (reader, writer) = super::make_a_pair()?;
    Ok((reader.into(), writer.into()))
}
