// SPDX-License-Identifier: GPL-2.0

//! Opens of a FIFO that a signal ends, on Linux's and on ours.

use std::{io::Read, sync::mpsc};

use nix::sys::signal::SigSet;
use suite::{prelude::*, task::catch};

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

/// The race is narrow, so there are many rounds. In each, a writer's open succeeds only if it has found the reader.
fn an_open_that_a_partner_has_relied_on_succeeds() {
    const ROUNDS: usize = 2000;
    catch(Signal::SIGUSR1);
    system::run_on(0);
    for path in fifos() {
        let (name, (sender, received)) = (path.clone(), mpsc::channel());
        let reader = Call::start(move || {
            system::run_on(1);
            for _ in 0..ROUNDS {
                let mut bytes = Vec::new();
                // It opens again after `EINTR`.
                File::open(&name).unwrap().read_to_end(&mut bytes).unwrap();
                sender.send(bytes).unwrap();
            }
        });
        for _ in 0..ROUNDS {
            let writer = loop {
                reader.interrupt();
                match pipe::open(&path, OFlag::O_WRONLY | OFlag::O_NONBLOCK) {
                    Err(Errno::ENXIO) => {}
                    result => break result.unwrap(),
                }
            };
            assert_eq!(write(writer, b"x"), Ok(1), "{path}");
            let bytes = received.recv_timeout(suite::task::wait_limit());
            assert_eq!(bytes.as_deref(), Ok(&b"x"[..]), "{path}");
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
