// SPDX-License-Identifier: MIT OR Apache-2.0

//! Sends 16 MiB between two Tokio tasks on one thread, through a bulk pipe.

use bsdpipe::{Counters, PipeOptions};
use tokio::io::{self, AsyncReadExt};
use tokio::net::unix::pipe::{Receiver, Sender};

fn main() -> io::Result<()> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_io().build()?.block_on(transfer())
}

async fn transfer() -> io::Result<()> {
    let (reader, writer) = PipeOptions::new().bulk(true).create()?;
    // Tokio takes the ends as it takes those of any pipe, and makes them non-blocking.
    let mut receiver = Receiver::from_owned_fd(reader.into())?;
    let mut sender = Sender::from_owned_fd(writer.into())?;

    // The stream ends when this task drops the sender.
    let mut data = io::repeat(b'x').take(16 << 20);
    let sending = tokio::spawn(async move { io::copy(&mut data, &mut sender).await });
    let received = io::copy(&mut receiver, &mut io::sink()).await?;
    let sent = sending.await??;

    let counters = Counters::of(&receiver)?;
    let (delivered, capacity) = (counters.delivered_bytes(), counters.capacity);
    println!("sent {sent}, received {received}; a bsdpipe of {capacity} bytes counted {delivered}");
    Ok(())
}
