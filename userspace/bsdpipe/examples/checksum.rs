// SPDX-License-Identifier: MIT OR Apache-2.0

//! Sends 16 MiB to `sha256sum` through a bsdpipe, and shows which way the bytes went.

use std::io::{self, Write};
use std::process::Command;

fn main() -> io::Result<()> {
    let (reader, mut writer) = bsdpipe::pipe()?;
    let mut child = Command::new("sha256sum").stdin(reader).spawn()?;

    let block = vec![b'x'; 1 << 20];
    for _ in 0..16 {
        writer.write_all(&block)?;
    }
    let counters = writer.counters()?;

    // The child sees the end of its input when the last writer is dropped.
    drop(writer);
    child.wait()?;
    println!(
        "{} bytes went direct, {} through the ring, and {} were still queued",
        counters.direct_bytes, counters.ring_bytes, counters.queued
    );
    Ok(())
}
