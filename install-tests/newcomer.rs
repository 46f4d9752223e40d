// SPDX-License-Identifier: GPL-2.0

//! The whole of a new crate that depends on the library.

use std::io::{self, Write};

fn main() -> io::Result<()> {
    let (mut reader, mut writer) = bsdpipe::pipe()?;
    writer.write_all(b"hello")?;
    drop(writer);
    let text = io::read_to_string(&mut reader)?;
    println!("{text}, in {} bytes", reader.counters()?.delivered_bytes());
    Ok(())
}
