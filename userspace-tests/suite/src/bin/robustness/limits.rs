// SPDX-License-Identifier: GPL-2.0

//! The bounds on what one user's pipes may hold.

use suite::{held::Orphans, pipe::open_ends, prelude::*};

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        a_user_at_the_size_bound_keeps_what_was_promised,
        the_size_bound_is_each_users_own,
        the_size_bound_holds_for_users_who_find_no_slot,
        the_size_bound_covers_named_fifos,
        past_the_pin_bound_writes_are_copied,
        the_pin_bound_is_each_users_own,
        the_pin_bound_counts_whole_pages,
    );
}

const ALLOWED_PIPES: usize = 8;

/// Becomes `user`, and takes all the pipes that the bound allows.
fn reach_the_size_bound(user: u32) -> [(Reader, Writer); ALLOWED_PIPES] {
    system::become_user(user);
    let pipes = [(); ALLOWED_PIPES].map(|()| Way::Pair.open());
    assert_eq!(pipe::pair().err(), Some(Errno::ENFILE));
    pipes
}

fn a_user_at_the_size_bound_keeps_what_was_promised() {
    module::set("max_user_size", ALLOWED_PIPES * CAPACITY);
    let mut pipes = Vec::from(reach_the_size_bound(USER));
    for (reader, writer) in &mut pipes {
        assert_eq!(writer.resize(2 * CAPACITY), Err(Errno::EPERM));
        writer.put_whole(CAPACITY);
        reader.get_exactly(CAPACITY);
    }
    pipes.pop();
    assert_eq!(pipes[0].1.resize(2 * CAPACITY), Ok(2 * CAPACITY));
    assert_eq!(pipe::pair().err(), Some(Errno::ENFILE));
    assert_eq!(pipes[0].1.resize(CAPACITY), Ok(CAPACITY));
    Way::Pair.open();
}

/// Runs `hold` in a process that then stays, with what that returned.
fn start_holding<T>(hold: impl FnOnce() -> T) -> Process {
    let (reader, ready) = nix::unistd::pipe().unwrap();
    let holder = Process::start(&[ready.as_fd()], || {
        let _held = hold();
        write(&ready, &[0]).unwrap();
        nix::unistd::pause();
    });
    drop(ready);
    assert_eq!(read(&reader, &mut [0]), Ok(1));
    holder
}

fn the_size_bound_is_each_users_own() {
    module::set("max_user_size", ALLOWED_PIPES * CAPACITY);
    let holder = start_holding(|| reach_the_size_bound(USER));
    Process::start(&[], || {
        system::become_user(USER);
        assert_eq!(pipe::pair().err(), Some(Errno::ENFILE));
    })
    .finish();
    Process::start(&[], || drop(reach_the_size_bound(OTHER_USER))).finish();
    drop([(); 2 * ALLOWED_PIPES].map(|()| Way::Pair.open()));
    holder.kill();
    reach_the_size_bound(USER);
}

/// The module has 256 slots for users, and tries 8 of them for each.
fn the_size_bound_holds_for_users_who_find_no_slot() {
    module::set("max_user_size", ALLOWED_PIPES * CAPACITY);
    let users = (1..=10).map(|number| 5100 + 256 * number);
    let holders = Vec::from_iter(users.map(|user| {
        start_holding(|| {
            drop(reach_the_size_bound(user));
            reach_the_size_bound(user)
        })
    }));
    holders.into_iter().for_each(Process::kill);
}

fn the_size_bound_covers_named_fifos() {
    module::set("max_user_size", ALLOWED_PIPES * CAPACITY);
    let path = format!("{}/fifo", system::fifo_folder());
    pipe::make_fifo(&path).unwrap();
    std::os::unix::fs::chown(&path, Some(USER), None).unwrap();
    let pipes = reach_the_size_bound(USER);
    assert!(matches!(
        open_ends(&path).err(),
        Some(Errno::ENFILE | Errno::ENOMEM)
    ));
    drop(pipes);
    open_ends(&path).unwrap();
}

const PIN_BOUND: usize = 2 * LARGE + 2 * PAGE;

/// Becomes `user`, and leaves more large writes waiting than may be lent. The lent pages are orphans.
fn reach_the_pin_bound(user: u32) -> [(Reader, Call<nix::Result<usize>>); 4] {
    system::become_user(user);
    let writes = [(); 4].map(|()| {
        let (buffer, (reader, writer)) = (Arc::new(Mapping::of_stream(LARGE)), Way::Pair.open());
        let sender = buffer.start_write(writer).asleep();
        buffer.renew(buffer.whole());
        (reader, sender)
    });
    let lent = writes.each_ref().map(|(reader, _)| counters(reader).lent);
    assert!(
        lent[0] == LARGE && lent[3] == 0 && lent.iter().sum::<usize>() <= PIN_BOUND,
        "{lent:?}"
    );
    writes
}

fn past_the_pin_bound_writes_are_copied() {
    module::hold_loans();
    module::set("max_user_pinned", PIN_BOUND);
    // The second round shows that the first gave back its share.
    for _ in 0..2 {
        for (mut reader, sender) in reach_the_pin_bound(USER) {
            assert_eq!((reader.drain(), sender.finish()), (LARGE, Ok(LARGE)));
        }
    }
}

fn the_pin_bound_is_each_users_own() {
    module::hold_loans();
    module::set("max_user_pinned", PIN_BOUND);
    let orphans = Orphans::from_now_without_huge_pages();
    let holders = [USER, OTHER_USER].map(|user| start_holding(|| reach_the_pin_bound(user)));
    assert!((2 * LARGE..=2 * PIN_BOUND).contains(&(orphans.count() * PAGE)));
    holders.into_iter().for_each(Process::kill);
}

fn the_pin_bound_counts_whole_pages() {
    const ALLOWED_PAGES: usize = 4;
    const PARTS: usize = 2 * ALLOWED_PAGES;
    module::hold_loans();
    module::set("mindirect", 1);
    module::set("max_user_pinned", ALLOWED_PAGES * PAGE);
    let orphans = Orphans::from_now_without_huge_pages();
    let holder = start_holding(|| {
        system::become_user(USER);
        [(); 4 * ALLOWED_PAGES].map(|()| {
            let (reader, writer) = Way::Pair.open();
            let buffer = Arc::new(Mapping::of_stream(PARTS * PAGE));
            let source = Arc::clone(&buffer);
            Call::start(move || source.write_a_byte_of_each_page(writer));
            wait_until("the write has begun", || counters(&reader).queued > 0);
            buffer.renew(buffer.whole());
            reader
        })
    });
    let held = orphans.count();
    assert!(held <= ALLOWED_PAGES, "{held} pages are held");
    holder.kill();
}
