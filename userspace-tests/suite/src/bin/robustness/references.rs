// SPDX-License-Identifier: GPL-2.0

//! The pages that a pipe refers to: that none is written to, when they are let go, and signals and kills meanwhile.

use std::os::unix::net::{UnixDatagram, UnixStream};

use nix::poll::{PollFd, PollTimeout, poll};
use suite::{held::Watched, prelude::*};

pub fn add(suite: &mut Suite) {
    cases!(suite.once: a_page_that_was_passed_on_is_not_filled_again);
    cases!(suite.on_each_way: a_read_or_the_last_close_lets_go_of_spliced_pages);
    cases!(suite.on_each_splice_mode:
        a_killed_splice_loses_nothing,
        a_resize_waits_for_a_splice_that_was_promised_the_room,
        a_spliced_stream_stays_whole_under_signals,
    );
}

/// The ring fills its pages over and over, but not one that a socket or another pipe has yet to deliver.
fn a_page_that_was_passed_on_is_not_filled_again() {
    for (open, consumes) in pipe::destinations() {
        let ((mut reader, mut writer), (mut sink, to)) = (Way::Pair.open(), open());
        pipe::stream_until_the_ring_is_whole(&mut reader, &mut writer);
        sink.position = writer.position;
        writer.put_whole(LENDABLE);
        if consumes {
            reader.position += splice::splice(&reader, &to, LARGE).unwrap();
        } else {
            reader.get_exactly(splice::tee(&reader, &to, LARGE).unwrap());
        }
        assert_eq!(counters(&reader).zero_copy_out_bytes, LENDABLE);
        pipe::stream_until_the_ring_is_whole(&mut reader, &mut writer);
        sink.get_exactly(LENDABLE);
    }
}

fn a_read_or_the_last_close_lets_go_of_spliced_pages(way: Way) {
    const PAGES: usize = LENDABLE / PAGE;
    module::set("splice", Splice::Refer);
    let (buffer, (mut reader, writer)) = (Watched::of_stream(LENDABLE), way.open());
    let (copy, to_copy) = Way::Pair.open();
    assert_eq!(
        splice::vmsplice_mapping(&buffer, buffer.whole(), &writer),
        Ok(LENDABLE)
    );
    assert_eq!(splice::tee(&reader, to_copy, PAGE), Ok(PAGE));
    assert_eq!(buffer.held_pages(), PAGES);
    reader.get_exactly(3 * PAGE + 1);
    assert_eq!(buffer.held_pages(), PAGES - 3 + 1);
    drop((reader, writer));
    wait_until("only the copy's page is held", || buffer.held_pages() == 1);
    drop(copy);
    wait_until("no page is held", || buffer.held_pages() == 0);
}

fn kill_a_waiting_splice(from: impl AsFd, to: impl AsFd) {
    let splice = || panic!("{:?}", splice::splice_waiting(&from, &to, LARGE));
    Process::start(&[from.as_fd(), to.as_fd()], splice)
        .asleep()
        .kill();
}

fn a_killed_splice_loses_nothing(_: Splice) {
    let ((mut source, feed), (mut reader, mut writer)) = (Way::Pair.open(), Way::Pair.open());
    let ((socket, peer), (_unread, full)) =
        (UnixDatagram::pair().unwrap(), UnixDatagram::pair().unwrap());
    kill_a_waiting_splice(&source, &writer);
    kill_a_waiting_splice(&socket, &writer);

    writer.resize(CAPACITY).unwrap();
    writer.put_whole(CAPACITY);
    assert_eq!(
        splice::vmsplice_from(stream::at(0, LENDABLE), feed),
        Ok(LENDABLE)
    );
    kill_a_waiting_splice(&source, &writer);

    full.set_nonblocking(true).unwrap();
    while full.send(&[0; PAGE]).is_ok() {}
    full.set_nonblocking(false).unwrap();
    kill_a_waiting_splice(&source, &full);

    drop((writer, peer));
    assert_eq!((source.drain(), reader.drain()), (LENDABLE, CAPACITY));
}

/// Or the pipe would hold a large read on the charge of a small capacity.
fn a_resize_waits_for_a_splice_that_was_promised_the_room(_: Splice) {
    let ((mut reader, writer), (socket, peer)) = (Way::Pair.open(), UnixStream::pair().unwrap());
    let to = writer.duplicate();
    let splice = Call::start(move || splice::splice_waiting(&socket, &to, LARGE)).asleep();
    let resize = Call::start(move || writer.resize(PAGE)).asleep();
    // The socket keeps whole pages in one fragment, and the odd bytes apart, so this takes two slots.
    Writer::new(peer.into()).put_whole(2 * PAGE + 100);
    assert_eq!(
        (splice.finish(), resize.finish()),
        (Ok(2 * PAGE + 100), Err(Errno::EBUSY))
    );
    reader.get_exactly(2 * PAGE + 100);
}

/// Writes and spliced pages of every size go through two pipes, and the relay is interrupted all along.
fn a_spliced_stream_stays_whole_under_signals(_: Splice) {
    let ((first, mut writer), (second, between)) = (Way::Pair.open(), Way::Pair.open());
    let (receiver, source) = (second.start_draining(), first.duplicate());
    suite::task::catch(Signal::SIGUSR1);
    let relay = Call::start(move || {
        loop {
            match splice::splice_waiting(&source, &between, MIB) {
                Ok(0) => break,
                Ok(_) | Err(Errno::EINTR) => {}
                Err(error) => panic!("a splice gave {error}"),
            }
        }
    });
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1500 {
        let length = 1 << random.u32(0..18);
        let length = length + random.usize(0..length);
        if random.bool() {
            writer.put_whole(length);
        } else {
            poll(
                &mut [PollFd::new(writer.as_fd(), PollFlags::POLLOUT)],
                PollTimeout::NONE,
            )
            .unwrap();
            writer.position +=
                splice::vmsplice_from(stream::at(writer.position, length), &writer).unwrap();
        }
        if random.u8(0..8) == 0 {
            relay.interrupt();
        }
    }
    let sent = writer.position;
    drop(writer);
    relay.finish();
    assert_eq!(receiver.finish(), sent);
    let [first, second] = [first, second].map(counters);
    assert_eq!(
        [
            first.ring_bytes,
            first.zero_copy_out_bytes,
            second.ring_bytes
        ],
        [sent; 3]
    );
    assert_ne!(second.page_bytes, 0);
}
