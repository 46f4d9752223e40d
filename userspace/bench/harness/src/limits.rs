// SPDX-License-Identifier: GPL-2.0

//! What the machine does with no pipe in the way.

use std::hint::black_box;
use std::io::Write;
use std::time::Duration;

use anyhow::Result;

use crate::jobs::buffer;
use crate::meter::Meter;
use crate::peer::Peer;
use crate::placement::Layout;
use crate::workers::{Role, Sample, Spawn, Worker, Workers};

/// Copies `size` bytes between the same two buffers, over and over.
pub fn memcpy(size: usize, layout: Layout, time: Duration) -> Result<Sample> {
    in_one_process(layout, time, move |meter| {
        let (source, mut target) = (buffer(size)?, buffer(size)?);
        meter.start();
        while meter.is_running() {
            black_box(&mut target).copy_from_slice(black_box(&source));
            meter.count(size);
        }
        Ok(())
    })
}

/// The least that a stream's write can cost: a call that moves nothing, and one copy of `size` bytes.
pub(crate) fn call_and_copy(size: usize, layout: Layout) -> Result<Worker> {
    let mut null = Peer::CallAndCopy.open(0)?.writer;
    Ok(Worker::new(Role::Receiver, layout.readers, move |meter| {
        let (source, mut target) = (buffer(size)?, buffer(size)?);
        meter.start();
        while meter.is_running() {
            null.write_all(&source)?;
            black_box(&mut target).copy_from_slice(black_box(&source));
            meter.count(size);
        }
        Ok(())
    }))
}

/// Makes `call` over and over. Each call counts as one byte.
pub fn repeat<T>(
    layout: Layout,
    time: Duration,
    call: impl Fn() -> Result<T> + Send + 'static,
) -> Result<Sample> {
    in_one_process(layout, time, move |meter| {
        meter.start();
        while meter.is_running() {
            black_box(call()?);
            meter.count(1);
        }
        Ok(())
    })
}

pub(crate) fn in_one_process(
    layout: Layout,
    time: Duration,
    job: impl FnOnce(&mut Meter) -> Result<()> + Send + 'static,
) -> Result<Sample> {
    let workers = vec![Worker::new(Role::Receiver, layout.readers, job)];
    Workers::warm_up(workers, Spawn::Process, time)?.measure(time)
}
