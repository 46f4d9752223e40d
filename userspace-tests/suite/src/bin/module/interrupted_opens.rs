// SPDX-License-Identifier: GPL-2.0

//! Opens of a FIFO that a signal ends, on Linux's and on ours.

use std::{io, sync::mpsc};

use nix::sys::signal::SigSet;
use suite::{prelude::*, task::wait_limit};

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        an_open_that_a_partner_has_relied_on_succeeds,
        an_interrupted_open_raises_no_sigio,
    );
}

fn fifos() -> [String; 2] {
    ["/tmp", system::fifo_folder()].map(|folder| {
        let path = format!("{folder}/interrupted-{}", std::process::id());
        pipe::make_fifo(&path).unwrap();
        path
    })
}

/// The race is narrow, so the gap between the signal and the writer's open homes in on where either may win.
fn an_open_that_a_partner_has_relied_on_succeeds() {
    const ROUNDS: usize = 1000;
    let step = system::scaled(Duration::from_micros(1));
    system::run_on(0);
    for path in fifos() {
        let (name, (sender, received)) = (path.clone(), mpsc::channel());
        let mut reader = Call::start(move || {
            system::run_on(1);
            for _ in 0..ROUNDS {
                let open = || pipe::open(&name, OFlag::O_RDONLY);
                let (end, has_signal_won) = match open() {
                    Err(Errno::EINTR) => (open(), true),
                    end => (end, false),
                };
                let bytes = io::read_to_string(File::from(end.unwrap())).unwrap();
                sender.send((bytes, has_signal_won)).unwrap();
            }
        });
        let mut gap = Duration::ZERO;
        for _ in 0..ROUNDS {
            reader = reader.asleep();
            reader.interrupt();
            let start = Instant::now();
            while start.elapsed() < gap {}
            let mut writer = Err(Errno::ENXIO);
            wait_until("a writer finds the reader", || {
                writer = pipe::open(&path, OFlag::O_WRONLY | OFlag::O_NONBLOCK);
                !matches!(writer, Err(Errno::ENXIO))
            });
            assert_eq!(write(writer.unwrap(), b"x"), Ok(1), "{path}");
            let (bytes, has_signal_won) = received.recv_timeout(wait_limit()).expect(&path);
            assert_eq!(bytes, "x", "{path}");
            gap = if has_signal_won {
                gap.saturating_sub(step)
            } else {
                gap + step
            };
        }
        reader.finish();
    }
}

fn an_interrupted_open_raises_no_sigio() {
    SigSet::from(Signal::SIGIO).thread_block().unwrap();
    for path in fifos() {
        let bystander = pipe::open(&path, OFlag::O_RDONLY | OFlag::O_NONBLOCK).unwrap();
        // SAFETY: The call takes no pointer.
        unsafe { libc::fcntl(bystander.as_raw_fd(), libc::F_SETOWN, std::process::id()) };
        bystander.set_flags(OFlag::O_ASYNC);
        let name = path.clone();
        let open = Call::start(move || pipe::open(&name, OFlag::O_RDONLY).err()).asleep();
        open.interrupt();
        assert_eq!(open.finish(), Some(Errno::EINTR));
        let is_pending = || {
            let set = suite::task::status(nix::unistd::getpid(), "ShdPnd:").unwrap();
            u64::from_str_radix(&set, 16).unwrap() & (1 << (libc::SIGIO - 1)) != 0
        };
        assert!(!is_pending(), "{path}");
        // A writer's close does raise it.
        drop(pipe::open(&path, OFlag::O_WRONLY).unwrap());
        assert!(is_pending(), "{path}");
        SigSet::from(Signal::SIGIO).wait().unwrap();
    }
}
