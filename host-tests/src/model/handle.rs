// SPDX-License-Identifier: GPL-2.0

//! The calls that a model makes: what `src/vfs/` is to the module.

use super::*;
use crate::{
    backend::{Page, PipeBuffer, Sleep},
    pipe::{Origin, Pipe, SpliceIn},
};
use pinned_init::InPlaceInit;
use std::{ops::Deref, rc::Rc};

pub(super) const BLOCKING: Mode = Mode {
    wait: true,
    packets: false,
};
pub(super) const NONBLOCKING: Mode = Mode {
    wait: false,
    packets: false,
};

/// Both ends of a pipe. Data is counted in blocks, each of which holds a label.
#[derive(Clone)]
pub(super) struct Handle(Rc<Pin<Box<Pipe>>>);

// SAFETY: A model's threads all run on one real thread.
unsafe impl Send for Handle {}

impl Deref for Handle {
    type Target = Pipe;

    fn deref(&self) -> &Pipe {
        &self.0
    }
}

impl Handle {
    pub(super) fn new(slots: usize) -> Self {
        let pipe = Box::try_pin_init(Pipe::new(1, Origin::Explicit, false)).unwrap();
        // A pipe of the usual size gets its slots at the first write.
        if pipe.capacity() != slots * PAGE_SIZE {
            pipe.set_capacity(slots * PAGE_SIZE).unwrap();
        }
        pipe.attach(Role::Reader);
        pipe.attach(Role::Writer);
        Self(Rc::new(pipe))
    }

    /// This pipe and a new one, by address, so that every run takes their locks in the same order.
    pub(super) fn with_another(&self, slots: usize) -> [Self; 2] {
        let mut pipes = [self.clone(), Self::new(slots)];
        pipes.sort_by_key(|pipe| std::ptr::from_ref(&**pipe));
        pipes
    }

    pub(super) fn spawn<T: Send + 'static>(
        &self,
        task: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> JoinHandle<T> {
        World::change(|world| world.is_shared = true);
        let (pipe, builder) = (self.clone(), thread::Builder::new().stack_size(STACK));
        builder.spawn(move || task(&pipe)).unwrap()
    }

    /// Writes `labels` and then `unmapped` blocks, and reuses the buffer, as is the caller's right.
    pub(super) fn write_as(
        &self,
        mode: Mode,
        labels: Range<Label>,
        unmapped: usize,
    ) -> Result<usize> {
        let buffer = Memory::new(labels);
        let mut source = Iter::faulting_after(&buffer, unmapped * BLOCK);
        let written = pipe::write(self, &mut source, mode).result();
        buffer.copy_from(&Memory::zeroed(buffer.len()));
        written.map(|count| count / BLOCK)
    }

    pub(super) fn write(&self, labels: Range<Label>) {
        assert_eq!(self.write_as(BLOCKING, labels.clone(), 0), Ok(labels.len()));
    }

    /// Reads into `blocks` that are followed by `unmapped` ones.
    pub(super) fn read_as(&self, wait: bool, blocks: usize, unmapped: usize) -> Result<Vec<Label>> {
        let buffer = Memory::zeroed(blocks * BLOCK);
        let mut dest = Iter::faulting_after(&buffer, unmapped * BLOCK);
        pipe::read(self, &mut dest, wait).map(|count| buffer.part(0..count).labels())
    }

    pub(super) fn read(&self, blocks: usize) -> Vec<Label> {
        self.read_as(true, blocks, 0).unwrap()
    }

    /// Gathers `total` blocks, with calls of `take`.
    pub(super) fn gather(&self, total: usize, take: impl Fn(&Self) -> Vec<Label>) -> Vec<Label> {
        let mut labels = Vec::new();
        while labels.len() < total {
            labels.extend(take(self));
        }
        labels
    }

    /// Does what `vmsplice` does with a buffer that starts on a page.
    pub(super) fn splice_in(&self, wait: bool, labels: Range<Label>) -> Result<usize> {
        let mut input = loop {
            pipe::wait_for_room(self, wait)?;
            if let Some(input) = SpliceIn::open(self, true)? {
                break input;
            }
        };
        let mut source = Iter::new(&Memory::new(labels.clone()));
        let (count, _dropped) = input.add_with(true, |to| {
            while !source.is_empty() && to.room() != 0 {
                let (page, len) = (Page::new()?, source.len().min(PAGE_SIZE));
                page.copy_from_iter(0..len, &mut source)?;
                to.push(PipeBuffer::foreign(page, len));
            }
            Ok(labels.len() * BLOCK - source.len())
        });
        count.map(|count| count / BLOCK)
    }

    /// Does what a splice to a socket does, which keeps a buffer for each slot.
    pub(super) fn splice_out(&self, wait: bool, blocks: usize) -> Result<Vec<PipeBuffer>> {
        let mut sent = Vec::new();
        let mut send = |buffer: &mut PipeBuffer, len| {
            sent.push(buffer.share(len)?);
            buffer.advance(len);
            Ok(())
        };
        while pipe::wait_for_data(self, wait)? {
            let moved = pipe::drain(self, blocks * BLOCK, false, false, |from, len| {
                pipe::offer(from, len, &mut send)
            });
            if moved?.is_some() {
                break;
            }
        }
        Ok(sent)
    }

    /// Does what `splice` or `tee` does between two pipes.
    pub(super) fn move_to(
        &self,
        to: &Self,
        wait: bool,
        blocks: usize,
        take: SpliceOp,
    ) -> Result<usize> {
        loop {
            pipe::wait_for_data(self, wait)?;
            pipe::wait_for_room(to, wait)?;
            if let Some(moved @ 1..) = pipe::splice_pipe_to_pipe(self, to, blocks * BLOCK, take)? {
                return Ok(moved / BLOCK);
            }
        }
    }

    /// Waits as `poll` does.
    pub(super) fn poll(&self, role: Role) {
        let mut was_ready = false;
        while !was_ready {
            let look = || {
                was_ready = match role {
                    Role::Reader => self.is_readable(),
                    Role::Writer => self.is_writable(),
                };
                was_ready
            };
            let queue = self.wait_queue(role);
            queue.sleep(Sleep::Interruptible, look).unwrap();
        }
    }

    pub(super) fn close(&self, role: Role) {
        self.detach(role);
        self.hang_up();
    }

    pub(super) fn counter(&self, wanted: &str) -> usize {
        let mut found = None;
        pipe::status(self, |name, value| {
            found = found.or((name == wanted).then_some(value))
        });
        found.unwrap()
    }
}

/// What each of `buffers` holds now.
pub(super) fn contents(buffers: Vec<PipeBuffer>) -> Vec<Vec<Label>> {
    let copy = |mut buffer: PipeBuffer| {
        let copy = Memory::zeroed(buffer.len());
        buffer.copy_to(copy.len(), &mut Iter::new(&copy)).unwrap();
        copy.labels()
    };
    buffers.into_iter().map(copy).collect()
}

/// Has the current task's sleeps end at once, as for a signal.
pub(super) fn expect_signal() {
    World::change(|world| world.signalled = Some(thread::current().id()));
}
