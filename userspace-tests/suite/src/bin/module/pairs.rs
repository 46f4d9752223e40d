// SPDX-License-Identifier: GPL-2.0

//! Anonymous pairs, from the control device.

use std::os::{fd::FromRawFd, unix::net::UnixStream};

use nix::sys::{
    resource::{Resource, getrlimit, setrlimit},
    socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg},
};
use suite::{pipe::CONTROL, prelude::*};

pub fn add(suite: &mut Suite) {
    cases!(suite.on_each_route: any_user_can_make_one, an_end_passes_over_a_socket);
    cases!(suite.once:
        the_ends_take_the_two_lowest_descriptors,
        a_call_at_the_descriptor_limit_leaves_nothing_open,
    );
}

fn any_user_can_make_one(route: Route) {
    system::become_user(USER);
    let (mut reader, mut writer) = Way::Pair.open();
    let sender = writer.start_put(LARGE);
    reader.get_exactly(LARGE);
    assert_eq!(sender.finish(), Ok(LARGE));
    route.prove(reader.reopen(OFlag::O_RDONLY).unwrap(), LARGE);
}

fn an_end_passes_over_a_socket(route: Route) {
    let (here, there) = UnixStream::pair().unwrap();
    let sender = Process::start(&[there.as_fd()], || {
        system::become_user(USER);
        let (mut byte, mut space) = ([0], nix::cmsg_space!(i32));
        let mut parts = [IoSliceMut::new(&mut byte)];
        let message = recvmsg::<()>(
            there.as_raw_fd(),
            &mut parts,
            Some(&mut space),
            MsgFlags::empty(),
        )
        .unwrap();
        let Some(ControlMessageOwned::ScmRights(fds)) = message.cmsgs().unwrap().next() else {
            panic!("no descriptor came");
        };
        // SAFETY: The message has just opened it, and nothing else owns it.
        Writer::new(unsafe { OwnedFd::from_raw_fd(fds[0]) }).put_whole(LARGE);
    });

    let (mut reader, writer) = Way::Pair.open();
    let fds = [writer.as_fd().as_raw_fd()];
    let rights = [ControlMessage::ScmRights(&fds)];
    sendmsg::<()>(
        here.as_raw_fd(),
        &[IoSlice::new(&[0])],
        &rights,
        MsgFlags::empty(),
        None,
    )
    .unwrap();
    drop(writer);
    assert_eq!(reader.drain(), LARGE);
    sender.finish();
    route.prove(&reader, LARGE);
}

fn the_ends_take_the_two_lowest_descriptors() {
    let control = pipe::open(CONTROL, OFlag::O_RDONLY).unwrap();
    let [first, _between, second, _after] = [(); 4].map(|()| control.duplicate());
    let holes = [first, second].map(|file| file.as_raw_fd());
    let (reader, writer) = pipe::pair_from(&control).unwrap();
    assert_eq!(
        [reader.as_fd().as_raw_fd(), writer.as_fd().as_raw_fd()],
        holes
    );
}

fn a_call_at_the_descriptor_limit_leaves_nothing_open() {
    let control = pipe::open(CONTROL, OFlag::O_RDONLY).unwrap();
    let (lowest_free, users) = (control.duplicate().as_raw_fd(), module::users());
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    for (free, expected) in [
        (0, Err(Errno::EMFILE)),
        (1, Err(Errno::EMFILE)),
        (2, Ok(())),
    ] {
        setrlimit(Resource::RLIMIT_NOFILE, lowest_free as u64 + free, most).unwrap();
        assert_eq!(pipe::pair_from(&control).map(drop), expected);
    }
    assert_eq!(control.duplicate().as_raw_fd(), lowest_free);
    wait_until("the calls hold nothing", || module::users() == users);
}
