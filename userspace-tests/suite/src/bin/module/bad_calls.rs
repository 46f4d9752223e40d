// SPDX-License-Identifier: GPL-2.0

//! A bad pointer or ioctl gets the right errno, and costs no queued byte.

use abi::{bsdpipe_pair, bsdpipe_splice, bsdpipe_vmsplice};
use suite::{pipe::CONTROL, prelude::*};

pub fn add(suite: &mut Suite) {
    cases!(suite.on_each_way_and_route: bad_buffers);
    cases!(suite.on_each_way: unknown_ioctls, bad_splice_arguments, bad_vmsplice_arguments, a_notification_pipe_takes_no_splice);
    cases!(suite.once: bad_pair_arguments,
        the_control_descriptor_is_closed_only_when_it_says_so, the_control_device_is_no_pipe);
}

/// Null, unmapped, not canonical, the kernel's, and the last of all.
const BAD_ADDRESSES: [usize; 5] = [0, PAGE, 1 << 62, 0xffff_ffff_8100_0000, usize::MAX];

/// An ioctl whose argument, and whatever that points to, the test has made for it.
fn ioctl_with<T>(fd: impl AsFd, request: u32, arguments: &T) -> nix::Result<usize> {
    // SAFETY: Each pointer in the arguments is null, or to memory that the test has set aside for the call.
    unsafe { pipe::ioctl(fd, request, &raw const *arguments as usize) }
}

#[track_caller]
fn refuses_bad_addresses(fd: impl AsFd, request: u32) {
    for address in BAD_ADDRESSES {
        // SAFETY: Nothing of this process is at the address.
        let result = unsafe { pipe::ioctl(&fd, request, address) };
        assert_eq!(result, Err(Errno::EFAULT), "at {address:#x}");
    }
}

/// Gives a function that changes a copy of the `good` arguments, and makes the ioctl with it.
fn altered<T: Copy>(
    fd: impl AsFd,
    request: u32,
    good: T,
) -> impl Fn(&dyn Fn(&mut T)) -> nix::Result<usize> {
    move |change| {
        let mut arguments = good;
        change(&mut arguments);
        ioctl_with(&fd, request, &arguments)
    }
}

fn bad_buffers(way: Way, route: Route) {
    let (mut reader, mut writer) = way.open();
    let (from, to) = (reader.as_fd().as_raw_fd(), writer.as_fd().as_raw_fd());
    writer.put_whole(100);
    for (address, length) in BAD_ADDRESSES
        .into_iter()
        .flat_map(|address| [(address, 1), (address, LENDABLE)])
    {
        // SAFETY: Nothing of this process is at the address.
        let result = Errno::result(unsafe { libc::write(to, address as _, length) });
        assert_eq!(result, Err(Errno::EFAULT));
    }
    reader.get_exactly(100);

    let sender = writer.start_put(LARGE).asleep();
    // Now, since reads that fault may have the loan recalled.
    assert_eq!(counters(&reader).lent > 0, route == Route::Direct);
    for address in BAD_ADDRESSES {
        // SAFETY: Nothing of this process is at the address.
        let result = Errno::result(unsafe { libc::read(from, address as _, LENDABLE) });
        assert_eq!(result, Err(Errno::EFAULT));
    }
    let read_only = Mapping::new(LARGE, libc::PROT_READ, libc::MAP_PRIVATE, None);
    assert_eq!(read_only.read_from(&reader, 0..LARGE), Err(Errno::EFAULT));
    refuses_bad_addresses(&reader, libc::FIONREAD as u32);

    reader.get_exactly(LARGE);
    assert_eq!(sender.finish(), Ok(LARGE));
}

fn unknown_ioctls(way: Way) {
    const SIZE_BIT: u32 = 1 << 16;
    const DIRECTION_BIT: u32 = 1 << 31;
    let (mut reader, mut writer) = way.open();
    writer.put_whole(100);
    let unassigned = (abi::BSDPIPE_IOCTL_TYPE << 8) | 0x7f;
    let misshapen = [
        abi::BSDPIPE_SET_SIZE ^ SIZE_BIT,
        abi::BSDPIPE_SPLICE ^ SIZE_BIT,
        abi::BSDPIPE_TEE ^ DIRECTION_BIT,
    ];
    for request in [0, unassigned, abi::BSDPIPE_PAIR]
        .into_iter()
        .chain(misshapen)
    {
        for end in [reader.as_fd(), writer.as_fd()] {
            assert_eq!(
                ioctl_with(end, request, &[0u8; 64]),
                Err(Errno::ENOTTY),
                "request {request:#x}"
            );
        }
    }
    assert_eq!(reader.get(PAGE), Ok(100));
}

fn bad_splice_arguments(way: Way) {
    let (mut reader, mut writer) = way.open();
    let (mut copy, destination) = Way::Pair.open();
    let (_linux_reader, linux_writer) = nix::unistd::pipe().unwrap();
    let (fd_in, fd_out) = (reader.as_fd().as_raw_fd(), destination.as_fd().as_raw_fd());
    let good = bsdpipe_splice {
        fd_in,
        fd_out,
        len: 10,
        ..Default::default()
    };
    writer.put_whole(100);

    for request in [abi::BSDPIPE_SPLICE, abi::BSDPIPE_TEE] {
        refuses_bad_addresses(&reader, request);
        let call = altered(&reader, request, good);
        for index in 0..good.reserved.len() {
            assert_eq!(call(&|bad| bad.reserved[index] = 1), Err(Errno::EINVAL));
        }
        assert_eq!(call(&|bad| bad.flags = 1 << 31), Err(Errno::EINVAL));
        assert_eq!(call(&|bad| bad.fd_out = i32::MAX), Err(Errno::EBADF));
    }
    let mut offset = 0u64;
    let (off_in, fd_out) = (&raw mut offset as u64, linux_writer.as_raw_fd());
    let with_offset = altered(&reader, abi::BSDPIPE_TEE, good)(&|bad| bad.off_in = off_in);
    let to_linux = altered(&reader, abi::BSDPIPE_SPLICE, good)(&|bad| bad.fd_out = fd_out);
    assert_eq!([with_offset, to_linux], [Err(Errno::EINVAL); 2]);

    assert_eq!(ioctl_with(&destination, abi::BSDPIPE_TEE, &good), Ok(10));
    assert_eq!((copy.get(PAGE), reader.get(PAGE)), (Ok(10), Ok(100)));
}

/// Gives `ENOPKG` on a kernel without `CONFIG_WATCH_QUEUE`.
fn notification_pipe() -> nix::Result<(OwnedFd, OwnedFd)> {
    const O_NOTIFICATION_PIPE: OFlag = OFlag::O_EXCL;
    nix::unistd::pipe2(O_NOTIFICATION_PIPE)
}

/// The kernel fills one without taking its mutex, so a splice could spoil it.
fn a_notification_pipe_takes_no_splice(way: Way) {
    require(
        "CONFIG_WATCH_QUEUE",
        notification_pipe().err() != Some(Errno::ENOPKG),
    );
    let [on_linux, on_bsdpipe] =
        [pipe::linux_pipe(), way.open()].map(|(mut reader, mut writer)| {
            let (notices, sink) = notification_pipe().unwrap();
            writer.put_whole(100);
            let results = [
                splice::by_ioctl(abi::BSDPIPE_SPLICE, reader.as_fd(), sink.as_fd(), 100)
                    .unwrap_or_else(|| splice::splice(&reader, &sink, 100)),
                splice::tee(&reader, &sink, 100),
                splice::tee(&notices, &writer, 100),
            ];
            assert_eq!((notices.queued(), reader.get(PAGE)), (0, Ok(100)));
            results
        });
    assert_eq!(
        on_linux,
        [Errno::EXDEV, Errno::EINVAL, Errno::EINVAL].map(Err)
    );
    assert_eq!(on_bsdpipe, on_linux);
}

fn bad_vmsplice_arguments(way: Way) {
    let (mut reader, writer) = way.open();
    let part = std::io::IoSlice::new(stream::at(0, 100));
    let good = bsdpipe_vmsplice {
        iov: &raw const part as u64,
        count: 1,
        ..Default::default()
    };
    let call = altered(&writer, abi::BSDPIPE_VMSPLICE, good);
    assert_eq!(call(&|_| ()), Ok(100));

    refuses_bad_addresses(&writer, abi::BSDPIPE_VMSPLICE);
    for index in 0..good.reserved.len() {
        assert_eq!(call(&|bad| bad.reserved[index] = 1), Err(Errno::EINVAL));
    }
    assert_eq!(call(&|bad| bad.flags = 1 << 31), Err(Errno::EINVAL));
    assert_eq!(call(&|bad| bad.count = u64::MAX), Err(Errno::EINVAL));
    assert_eq!(call(&|bad| bad.iov = u64::MAX), Err(Errno::EFAULT));
    assert_eq!(reader.get(PAGE), Ok(100));
}

fn the_control_descriptor_is_closed_only_when_it_says_so() {
    let (other, mut fds) = (pipe::open(CONTROL, OFlag::O_RDONLY).unwrap(), [-1; 2]);
    let (users, address) = (module::users(), fds.as_mut_ptr() as u64);
    let call = |change: &dyn Fn(&mut abi::bsdpipe_pair_and_close)| {
        let control = std::mem::ManuallyDrop::new(pipe::open(CONTROL, OFlag::O_RDONLY).unwrap());
        let number = control.as_raw_fd();
        let mut arguments = abi::bsdpipe_pair_and_close {
            fds: address,
            control: number,
            ..Default::default()
        };
        change(&mut arguments);
        // SAFETY: The arguments and `fds` outlive the call, and `control` is not dropped.
        let result = unsafe {
            pipe::ioctl(
                &*control,
                abi::BSDPIPE_PAIR_AND_CLOSE,
                &raw mut arguments as usize,
            )
        };
        let was_open = nix::unistd::close(number).is_ok();
        (result, arguments.control == -1, was_open)
    };
    refuses_bad_addresses(&other, abi::BSDPIPE_PAIR_AND_CLOSE);
    assert_eq!(
        call(&|bad| bad.reserved[3] = 1),
        (Err(Errno::EINVAL), false, true)
    );
    assert_eq!(
        call(&|bad| bad.flags = 1),
        (Err(Errno::EINVAL), false, true)
    );
    for control in [other.as_raw_fd(), 0, 9999, -2] {
        assert_eq!(
            call(&|bad| bad.control = control),
            (Err(Errno::EBADF), false, true)
        );
    }
    assert_eq!(call(&|bad| bad.fds = 1), (Err(Errno::EFAULT), true, false));
    assert_eq!(module::users(), users);
    // The reading end has taken the number.
    assert_eq!(call(&|_| {}), (Ok(0), true, true));
    assert_eq!(fds, [other.as_raw_fd() + 1, other.as_raw_fd() + 2]);
}

fn bad_pair_arguments() {
    let control = pipe::open(CONTROL, OFlag::O_RDONLY).unwrap();
    let lowest_free = control.duplicate().as_raw_fd();
    let users = module::users();
    let mut fds = [-1; 2];
    let good = bsdpipe_pair {
        fds: fds.as_mut_ptr() as u64,
        ..Default::default()
    };
    let call = altered(&control, abi::BSDPIPE_PAIR, good);

    refuses_bad_addresses(&control, abi::BSDPIPE_PAIR);
    for address in BAD_ADDRESSES {
        assert_eq!(call(&|bad| bad.fds = address as u64), Err(Errno::EFAULT));
    }
    for index in 0..good.reserved.len() {
        assert_eq!(call(&|bad| bad.reserved[index] = 1), Err(Errno::EINVAL));
    }
    let known =
        (OFlag::O_CLOEXEC | OFlag::O_NONBLOCK | OFlag::O_DIRECT).bits() as u32 | abi::BSDPIPE_BULK;
    for flags in (0..32).map(|bit| 1 << bit).filter(|flag| flag & known == 0) {
        let result = call(&|bad| bad.flags = flags);
        assert_eq!(result, Err(Errno::EINVAL), "flags {flags:#x}");
    }
    assert_eq!(
        (fds, control.duplicate().as_raw_fd()),
        ([-1; 2], lowest_free)
    );
    wait_until("the failed calls hold nothing", || module::users() == users);
}

fn the_control_device_is_no_pipe() {
    let control = pipe::open(CONTROL, OFlag::O_RDWR).unwrap();
    assert_eq!(
        (read(&control, &mut [0]), write(&control, &[0])),
        (Err(Errno::EINVAL), Err(Errno::EINVAL))
    );
    assert_eq!(
        (control.size(), control.resize(PAGE)),
        (Err(Errno::ENOTTY), Err(Errno::ENOTTY))
    );
}
