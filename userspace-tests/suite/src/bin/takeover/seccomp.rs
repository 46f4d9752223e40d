// SPDX-License-Identifier: GPL-2.0

//! A seccomp filter sees only `ioctl`, so no ioctl may do on takeover's pipes what the filter could have denied.

use nix::fcntl::{self, SpliceFFlags};
use suite::{
    prelude::*,
    takeover::{Maker, maker, marked, system_pipe},
};

use crate::fifos::new_fifo;

pub fn add(suite: &mut Suite) {
    cases!(suite.once: a_filter_turns_off_the_ioctls_on_takeovers_pipes_alone);
}

type Ends = (Reader, Writer);

/// Passes one byte by `BSDPIPE_SPLICE` or `BSDPIPE_TEE`, made on the descriptor `on`.
fn pass(request: u32, on: impl AsFd, from: impl AsFd, to: impl AsFd) -> nix::Result<usize> {
    let (fd_in, fd_out) = (from.as_fd().as_raw_fd(), to.as_fd().as_raw_fd());
    let arguments = abi::bsdpipe_splice {
        fd_in,
        fd_out,
        len: 1,
        ..Default::default()
    };
    // SAFETY: With no offsets the call writes to no memory.
    unsafe { pipe::ioctl(on, request, &raw const arguments as usize) }
}

/// One byte in or out, by `BSDPIPE_VMSPLICE`.
fn vmsplice(end: impl AsFd) -> nix::Result<usize> {
    // The pipe may go on referring to it.
    let part = IoSliceMut::new(vec![0].leak());
    let arguments = abi::bsdpipe_vmsplice {
        iov: &raw const part as u64,
        count: 1,
        ..Default::default()
    };
    // SAFETY: The call writes at most to that byte.
    unsafe { pipe::ioctl(end, abi::BSDPIPE_VMSPLICE, &raw const arguments as usize) }
}

/// The result of each ioctl that involves the pipe, also those made on the module's `own` pair.
fn each_ioctl((reader, writer): &Ends, own: &Ends) -> Vec<nix::Result<()>> {
    let (file, copy) = (stream_file(PAGE), stream_file(0));
    for end in [writer, &own.1] {
        assert_eq!(write(end, &[0; 10]), Ok(10));
    }
    let mut results = vec![
        reader.size(),
        writer.resize(CAPACITY),
        vmsplice(writer),
        vmsplice(reader),
        pass(abi::BSDPIPE_SPLICE, writer, &file, writer),
        pass(abi::BSDPIPE_SPLICE, reader, reader, &copy),
    ];
    for request in [abi::BSDPIPE_SPLICE, abi::BSDPIPE_TEE] {
        results.extend([
            pass(request, reader, reader, &own.1),
            pass(request, &own.1, reader, &own.1),
            pass(request, writer, &own.0, writer),
            pass(request, &own.0, &own.0, writer),
        ]);
    }
    Vec::from_iter(results.into_iter().map(|result| result.map(drop)))
}

fn a_filter_turns_off_the_ioctls_on_takeovers_pipes_alone() {
    module::set("takeover", "all");
    let takeovers = || {
        let bulk = marked(
            abi::BSDPIPE_PER_LAUNCHED | abi::BSDPIPE_PER_BULK,
            system_pipe,
        );
        [system_pipe(), pipe::open_ends(&new_fifo()).unwrap(), bulk]
    };
    let check = |ends: &Ends, expected| {
        let results = each_ioctl(ends, &Way::Pair.open());
        assert_eq!(
            results,
            vec![expected; results.len()],
            "{:?}",
            maker(&ends.0)
        );
    };
    for ends in takeovers() {
        check(&ends, Ok(()));
    }

    // As Podman's default profile does.
    system::deny(libc::SYS_vmsplice);
    for ends in takeovers() {
        assert_eq!(maker(&ends.0), Maker::Takeover);
        check(&ends, Err(Errno::ENOTTY));
        let ((reader, writer), flags) = (ends, SpliceFFlags::empty());
        assert_eq!(
            fcntl::vmsplice(&writer, &[IoSlice::new(b"x")], flags),
            Err(Errno::EPERM)
        );
        assert_eq!(reader.queued(), 10);
        assert_eq!(
            fcntl::splice(&reader, None, stream_file(0), None, PAGE, flags),
            Ok(10)
        );
    }
    for way in Way::ALL {
        check(&way.open(), Ok(()));
    }
}
