// SPDX-License-Identifier: GPL-2.0

//! Threads that take turns, so that the order of events is the pipe's doing, whatever the host's load.
//!
//! They share one processor and one `SCHED_FIFO` priority. So each runs until it sleeps or yields, and the next is the
//! one that was woken first.

use nix::{
    poll::{PollFd, PollTimeout, poll},
    sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags},
};
use suite::prelude::*;

use crate::kind::sleeps_in;

const PRIORITY: i32 = 2;

/// Makes this thread take turns with those that it starts.
pub fn take_turns() {
    // A thread that had to wait for a page of the program would lose its turn.
    let areas = fs::read_to_string("/proc/self/maps").unwrap();
    for area in areas
        .lines()
        .filter(|area| area.contains(" r") && area.contains(" /"))
    {
        let mut words = area.split(['-', ' ']);
        let [start, end] =
            [(); 2].map(|()| usize::from_str_radix(words.next().unwrap(), 16).unwrap());
        // SAFETY: This advice changes no contents.
        Errno::result(unsafe {
            libc::madvise(start as *mut _, end - start, libc::MADV_POPULATE_READ)
        })
        .unwrap();
    }
    system::run_on(0);
    system::schedule_as(libc::SCHED_FIFO, PRIORITY);
}

/// Lets the others run until all of them sleep. The kernel counts that as a preemption of the caller, not a sleep.
pub fn settle() {
    system::schedule_as(libc::SCHED_FIFO, PRIORITY - 1);
    // For the threads of that priority in which a real-time kernel runs its timers.
    thread::yield_now();
    system::schedule_as(libc::SCHED_FIFO, PRIORITY);
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Reader,
    Writer,
}

/// Where a task waits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    /// In `read` or `write`.
    Call,
    Poll,
    LevelEpoll,
    EdgeEpoll,
}

impl Wait {
    pub const ALL: [Self; 4] = [Self::Call, Self::Poll, Self::LevelEpoll, Self::EdgeEpoll];
}

/// A task that reads, or writes, until the other end is closed.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    /// Of each call.
    pub size: usize,
    pub wait: Wait,
    /// It ends its turn after each call, and not only when it has to wait.
    pub yields: bool,
}

impl Peer {
    pub fn new(size: usize, wait: Wait) -> Self {
        Self {
            size,
            wait,
            yields: false,
        }
    }

    /// Runs it until it first sleeps. A writer's bytes are all `tag`. It gives each count to `moved`, and in the end
    /// says how often it has slept.
    pub fn start(
        self,
        pipe: impl AsFd,
        role: Role,
        tag: u8,
        mut moved: impl FnMut(usize) + Send + 'static,
    ) -> Call<usize> {
        let (access, events) = match role {
            Role::Reader => (OFlag::O_RDONLY, PollFlags::POLLIN),
            Role::Writer => (OFlag::O_WRONLY, PollFlags::POLLOUT),
        };
        let end = pipe.reopen(access).unwrap();
        if self.wait != Wait::Call {
            end.set_flags(OFlag::O_NONBLOCK);
        }
        let epoll = Epoll::new(EpollCreateFlags::empty()).unwrap();
        if matches!(self.wait, Wait::LevelEpoll | Wait::EdgeEpoll) {
            let mut flags = EpollFlags::from_bits_retain(events.bits().into());
            flags.set(EpollFlags::EPOLLET, self.wait == Wait::EdgeEpoll);
            epoll.add(&end, EpollEvent::new(flags, 0)).unwrap();
        }
        let mut buffer = vec![tag; self.size];
        let work = move || loop {
            let result = match role {
                Role::Reader => read(&end, &mut buffer),
                Role::Writer => write(&end, &buffer),
            };
            match result {
                Ok(0) | Err(Errno::EPIPE) => return,
                Err(Errno::EAGAIN) if self.wait == Wait::Poll => {
                    poll(&mut [PollFd::new(end.as_fd(), events)], PollTimeout::NONE).unwrap();
                }
                Err(Errno::EAGAIN) => {
                    epoll
                        .wait(&mut [EpollEvent::empty()], PollTimeout::NONE)
                        .unwrap();
                }
                _ => moved(result.unwrap()),
            }
            if self.yields && result.is_ok() {
                thread::yield_now();
            }
        };
        let call = Call::start(|| sleeps_in(work));
        settle();
        call
    }
}
