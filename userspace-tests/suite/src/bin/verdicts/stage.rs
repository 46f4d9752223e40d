// SPDX-License-Identifier: GPL-2.0

//! A stage that copies its input to its output, in one of the ways that real programs do.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::{AsFd, BorrowedFd},
    path::PathBuf,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use nix::{
    fcntl::{SpliceFFlags, splice},
    poll::{PollFd, PollFlags, poll},
    sys::{
        epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags},
        select::{FdSet, select},
    },
    unistd::pipe,
};

const BLOCK: usize = 16 * 1024;
/// By then a slow stage has passed on several pipefuls, so the stages after it have started.
const WARM_UP: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Style {
    Blocking,
    /// With a pipe to itself, as event loops have.
    Poll,
    Select,
    Epoll,
    Splice,
    /// One reads, one works and one writes.
    Threads,
}

#[derive(clap::Args)]
pub struct Stage {
    style: Style,
    /// The milliseconds that 16 KiB take
    #[arg(long, default_value_t = 0)]
    cost: u64,
    /// Spend that time computing, not sleeping
    #[arg(long)]
    compute: bool,
    /// Spend it once in this many blocks
    #[arg(long, default_value_t = 1)]
    burst: usize,
    /// Print a line on standard error with each burst
    #[arg(long)]
    log: bool,
    /// A file to add a byte to, once data flows
    #[arg(long)]
    slow: Option<PathBuf>,
}

impl Stage {
    pub fn run(mut self) -> Result<()> {
        let open = |fd: BorrowedFd<'_>| fd.try_clone_to_owned().map(File::from);
        let (mut input, mut output) = (open(io::stdin().as_fd())?, open(io::stdout().as_fd())?);
        let (style, mut owed, mut paid) = (self.style, 0, Duration::ZERO);
        let mut work = move |length: usize| {
            owed += length;
            if owed >= self.burst * BLOCK {
                paid += self.pay(std::mem::take(&mut owed));
                if paid > WARM_UP {
                    self.mark();
                }
            }
        };
        if style == Style::Threads {
            return in_threads(input, output, work);
        }
        let wakeup = (style == Style::Poll).then(pipe).transpose()?;
        let wakeup = wakeup.as_ref().map(|ends| ends.0.as_fd());
        let mut block = [0; BLOCK];
        loop {
            let spliced = (style == Style::Splice)
                .then(|| splice(&input, None, &output, None, BLOCK, SpliceFFlags::empty()));
            // Not every pair of files can splice.
            let length = match spliced {
                Some(Ok(length)) => length,
                _ => {
                    wait(style, input.as_fd(), false, wakeup)?;
                    let length = input.read(&mut block)?;
                    // A pipe that polls as writable takes this much without blocking.
                    for page in block[..length].chunks(libc::PIPE_BUF) {
                        wait(style, output.as_fd(), true, wakeup)?;
                        output.write_all(page)?;
                    }
                    length
                }
            };
            if length == 0 {
                return Ok(());
            }
            work(length);
        }
    }

    fn pay(&self, bytes: usize) -> Duration {
        let time = Duration::from_millis(self.cost).mul_f64(bytes as f64 / BLOCK as f64);
        let start = Instant::now();
        while self.compute && start.elapsed() < time {}
        thread::sleep(time.saturating_sub(start.elapsed()));
        if self.log {
            eprintln!("{bytes} more bytes");
        }
        time
    }

    fn mark(&mut self) {
        if let Some(path) = self.slow.take() {
            let file = File::options().append(true).create(true).open(path);
            file.and_then(|mut file| file.write_all(b"x")).unwrap();
        }
    }
}

fn wait(
    style: Style,
    fd: BorrowedFd<'_>,
    to_write: bool,
    wakeup: Option<BorrowedFd<'_>>,
) -> Result<()> {
    match style {
        Style::Poll => {
            let events = if to_write {
                PollFlags::POLLOUT
            } else {
                PollFlags::POLLIN
            };
            let mut list = vec![PollFd::new(fd, events)];
            list.extend(wakeup.map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
            poll(&mut list, None::<u16>)?;
        }
        Style::Select => {
            let mut sets = [FdSet::new(), FdSet::new()];
            sets[usize::from(to_write)].insert(fd);
            let [read, write] = &mut sets;
            select(None, read, write, None, None)?;
        }
        Style::Epoll => {
            let events = if to_write {
                EpollFlags::EPOLLOUT
            } else {
                EpollFlags::EPOLLIN
            };
            let epoll = Epoll::new(EpollCreateFlags::empty())?;
            // It refuses /dev/zero and /dev/null, which are always ready.
            if epoll.add(fd, EpollEvent::new(events, 0)).is_ok() {
                epoll.wait(&mut [EpollEvent::empty()], None::<u16>)?;
            }
        }
        Style::Blocking | Style::Splice | Style::Threads => {}
    }
    Ok(())
}

fn in_threads(
    mut input: File,
    mut output: File,
    mut work: impl FnMut(usize) + Send + 'static,
) -> Result<()> {
    let (to_worker, from_reader) = mpsc::sync_channel::<Vec<u8>>(32);
    let (to_writer, from_worker) = mpsc::sync_channel(32);
    thread::spawn(move || -> Result<()> {
        let mut block = [0; BLOCK];
        while let length @ 1.. = input.read(&mut block)? {
            to_worker.send(block[..length].into())?;
        }
        Ok(())
    });
    thread::spawn(move || {
        from_reader.into_iter().try_for_each(|block| {
            work(block.len());
            to_writer.send(block)
        })
    });
    Ok(from_worker
        .into_iter()
        .try_for_each(|block| output.write_all(&block))?)
}
