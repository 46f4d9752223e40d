// SPDX-License-Identifier: GPL-2.0

//! Which bytes `splice`, `tee`, `vmsplice` and `sendfile` copy and which they pass on as pages, by the counters.

use std::{io::Seek, os::unix::net::UnixStream};

use nix::{
    mount::{MsFlags, mount},
    sys::sendfile::sendfile,
};
use suite::{pipe::linux_pipe, prelude::*};

pub fn add(suite: &mut Suite) {
    cases!(suite.on_each_splice_mode:
        others_pages_are_copied_only_as_they_enter,
        a_pipes_own_pages_are_never_copied,
        written_pages_are_passed_on,
        a_huge_page_passes_through,
        pages_that_were_passed_on_outlast_the_module,
        a_fuse_reply_outlasts_a_change_of_mode,
    );
    cases!(suite.on_each_way: by_default_spliced_pages_are_copied);
}

const SIZE: usize = LENDABLE;

/// How many bytes have entered with no copy, and how many have left so.
fn uncopied(end: impl AsFd) -> (usize, usize) {
    let seen = counters(end);
    (seen.zero_copy_in_bytes, seen.zero_copy_out_bytes)
}

/// What enters with no copy of `length` bytes of someone else's.
fn referred(mode: Splice, length: usize) -> usize {
    if mode == Splice::Refer { length } else { 0 }
}

fn file() -> File {
    let mut file = stream_file(SIZE);
    file.rewind().unwrap();
    file
}

/// A Linux pipe that refers to a file's pages.
fn linux_pipe_of_file() -> Reader {
    let (reader, writer) = linux_pipe();
    // The pages of a file that has gone would be the pipe's alone.
    let file = std::mem::ManuallyDrop::new(file());
    assert_eq!(splice::splice(&*file, writer, SIZE), Ok(SIZE));
    reader
}

/// Each way to put in `SIZE` bytes of someone else's pages.
const ENTRIES: [fn(&Writer) -> nix::Result<usize>; 5] = [
    |to| splice::splice(file(), to, SIZE),
    |to| sendfile(to, file(), None, SIZE),
    |to| splice::vmsplice_from(stream::at(0, SIZE), to),
    |to| splice::splice(linux_pipe_of_file(), to, SIZE),
    |to| splice::tee(linux_pipe_of_file(), to, SIZE),
];

fn by_default_spliced_pages_are_copied(way: Way) {
    for enter in ENTRIES {
        let (mut reader, writer) = way.open();
        assert_eq!((enter(&writer), reader.get(LARGE)), (Ok(SIZE), Ok(SIZE)));
        assert_eq!(uncopied(&reader), (0, 0));
    }
}

fn others_pages_are_copied_only_as_they_enter(mode: Splice) {
    for (index, enter) in ENTRIES.into_iter().enumerate() {
        let ((first, writer), (mut second, between)) = (Way::Pair.open(), Way::Pair.open());
        assert_eq!(enter(&writer), Ok(SIZE));
        assert_eq!(splice::splice(&first, &between, LARGE), Ok(SIZE));
        assert_eq!(second.get(LARGE), Ok(SIZE));
        let expected = [(referred(mode, SIZE), SIZE), (SIZE, 0)];
        assert_eq!([&first, &second].map(uncopied), expected, "entry {index}");
        let seen = counters(&second);
        assert_eq!(
            (seen.page_bytes, seen.ring_bytes, seen.direct_bytes),
            (SIZE, SIZE, 0)
        );
    }
}

/// From a Linux pipe, through two bsdpipes, to each kind of destination.
fn a_pipes_own_pages_are_never_copied(_: Splice) {
    let ((source, mut feed), (mut sink, to_sink)) = (linux_pipe(), linux_pipe());
    let ((first, to_first), (second, to_second)) = (Way::Pair.open(), Way::Pair.open());
    let (socket, to_socket) = UnixStream::pair().unwrap();
    feed.put_whole(SIZE);
    let counts = [
        splice::splice(&source, &to_first, LARGE),
        splice::tee(&first, &to_second, LARGE),
        splice::splice(&first, &to_socket, LARGE),
        splice::tee(&second, &to_sink, LARGE),
        splice::splice(&second, &to_sink, LARGE),
    ];
    assert_eq!(counts, [Ok(SIZE); 5]);
    assert_eq!([first, second].map(uncopied), [(SIZE, 2 * SIZE); 2]);
    Reader::new(socket.into()).get_exactly(SIZE);
    for _ in 0..2 {
        sink.position = 0;
        sink.get_exactly(SIZE);
    }
}

fn written_pages_are_passed_on(_: Splice) {
    let ((first, mut writer), (mut second, between)) = (Way::Pair.open(), Way::Pair.open());
    writer.put_whole(SIZE);
    assert_eq!(splice::splice(&first, &between, LARGE), Ok(SIZE));
    assert_eq!(second.get(LARGE), Ok(SIZE));
    assert_eq!([&first, &second].map(uncopied), [(0, SIZE), (SIZE, 0)]);
    assert_eq!(
        [first, second].map(|end| counters(end).page_bytes),
        [0, SIZE]
    );
}

fn a_huge_page_passes_through(mode: Splice) {
    system::require_huge_pages();
    let (memory, page) = Mapping::with_a_huge_page();
    let ((first, writer), (mut second, between)) = (Way::Pair.open(), Way::Pair.open());
    for end in [&writer, &between] {
        end.resize(HUGE_PAGE).unwrap();
    }
    assert_eq!(
        splice::vmsplice_mapping(&memory, page, &writer),
        Ok(HUGE_PAGE)
    );
    drop(memory);
    // An odd length cuts the folio.
    for length in [MIB + 1, MIB - 1].into_iter().cycle().take(HUGE_PAGE / MIB) {
        assert_eq!(splice::splice(&first, &between, length), Ok(length));
        second.get_exactly(length);
    }
    assert_eq!(uncopied(&first), (referred(mode, HUGE_PAGE), HUGE_PAGE));
    assert_eq!(uncopied(&second).0, HUGE_PAGE);
}

/// So the operations of their buffers cannot be the module's.
fn pages_that_were_passed_on_outlast_the_module(_: Splice) {
    let ((reader, mut writer), (mut sink, to_sink)) = (Way::Pair.open(), linux_pipe());
    writer.put_whole(2 * PAGE);
    writer.put_whole(100);
    let rest = stream::at(writer.position, 2 * PAGE);
    let total = writer.position + splice::vmsplice_from(rest, &writer).unwrap();
    assert_eq!(splice::splice(&reader, &to_sink, LARGE), Ok(total));
    assert!(uncopied(&reader).1 >= 4 * PAGE);
    drop((reader, writer, to_sink));
    module::unload_when_free();
    assert_eq!(sink.drain(), total);
}

/// libfuse lowers a header's length after `vmsplice`. If the kernel refused the reply, its client would wait for ever.
fn a_fuse_reply_outlasts_a_change_of_mode(mode: Splice) {
    const HEADER: usize = 16;
    let device = pipe::open("/dev/fuse", OFlag::O_RDWR).unwrap();
    let fd = device.as_raw_fd();
    let options = format!("fd={fd},rootmode=40000,user_id=0,group_id=0");
    let fuse = Some("fuse");
    mount(fuse, "/mnt", fuse, MsFlags::empty(), Some(&*options)).unwrap();
    for later in [Splice::Copy, Splice::Refer] {
        module::set("splice", mode);
        let ((reader, writer), header) = (Way::Pair.open(), Mapping::anonymous(PAGE));
        header.store(0, &[PAGE, 1000].map(usize::to_le_bytes).concat());
        assert_eq!(
            splice::vmsplice_mapping(&header, 0..HEADER, &writer),
            Ok(HEADER)
        );
        assert_eq!(uncopied(&reader).0, referred(mode, HEADER));
        header.store(0, &HEADER.to_le_bytes());
        module::set("splice", later);
        // No request has the number 1000, but the kernel finds that out only after it has accepted the length.
        let result = splice::splice(&reader, &device, HEADER);
        assert_eq!(result, Err(Errno::ENOENT), "then {later}");
    }
}
