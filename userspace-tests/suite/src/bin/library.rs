// SPDX-License-Identifier: GPL-2.0

//! The `bsdpipe` crate on the module, and the examples in Rust and C.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::process::{self, Command, ExitCode, Stdio};
use std::{env, thread};

use bsdpipe::parameters::{self, Direct, Splice, Takeover};
use bsdpipe::{Counters, Mark, PipeOptions, PipeReader, PipeWriter};
use nix::errno::Errno;
use suite::{
    cases,
    harness::Suite,
    module,
    sizes::{CAPACITY, MIB, PAGE},
    system,
};

fn main() -> ExitCode {
    let mut suite = Suite::default();
    cases!(suite.once:
        the_stream_ends_when_the_last_clone_is_dropped,
        a_write_with_no_reader_is_a_broken_pipe,
        vectored_calls_use_every_buffer,
        a_child_gets_the_ends_it_is_given_and_no_other,
        options_give_nonblocking_and_packet_pipes,
        the_capacity_can_be_read_and_set,
        the_bulk_option_gives_a_large_pipe,
        the_bulk_mark_gives_large_pipes_and_outlasts_other_marks,
        under_a_filter_takeovers_pipe_is_known_sized_and_spliced,
        copy_makes_writes_if_a_filter_denies_splice,
        under_a_filter_the_preload_library_leaves_takeovers_pipe_working,
        counters_follow_the_ring,
        counters_follow_a_direct_write,
        a_device_can_be_adopted_and_a_linux_pipe_has_no_counters,
        the_fallback_is_a_bsdpipe_if_one_can_be_had,
        the_fallback_past_the_users_limit_is_a_whole_linux_pipe,
        the_fallback_needs_no_module,
        copy_splices_the_rest_of_a_file,
        copy_makes_large_writes_where_it_cannot_splice,
        copy_loses_nothing_at_a_full_pipe_and_reports_a_broken_one,
        parameters_can_be_read_and_set,
        the_rust_example_delivers_and_counts_every_byte,
        the_tokio_example_streams_through_a_bulk_pipe,
        the_c_example_resizes_and_uses_a_pair,
        without_the_module_the_examples_say_so,
    );
    suite.run()
}

fn error_kind<T>(result: io::Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

fn the_stream_ends_when_the_last_clone_is_dropped() -> io::Result<()> {
    let (reader, mut writer) = bsdpipe::pipe()?;
    let clone = writer.try_clone()?;
    writer.write_all(b"one ")?;
    drop(writer);
    (&clone).write_all(b"two")?;
    drop(clone);
    assert_eq!(io::read_to_string(reader.try_clone()?)?, "one two");
    assert_eq!(reader.counters()?.ring_bytes, 7);
    Ok(())
}

fn a_write_with_no_reader_is_a_broken_pipe() -> io::Result<()> {
    let (_, mut writer) = bsdpipe::pipe()?;
    assert_eq!(error_kind(writer.write(b"x")), Some(ErrorKind::BrokenPipe));
    Ok(())
}

fn vectored_calls_use_every_buffer() -> io::Result<()> {
    let (mut reader, mut writer) = bsdpipe::pipe()?;
    assert_eq!(
        writer.write_vectored(&[IoSlice::new(b"ab"), IoSlice::new(b"cde")])?,
        5
    );
    let (mut first, mut second) = ([0; 3], [0; 2]);
    let buffers = &mut [IoSliceMut::new(&mut first), IoSliceMut::new(&mut second)];
    assert_eq!(reader.read_vectored(buffers)?, 5);
    assert_eq!((&first, &second), (b"abc", b"de"));
    Ok(())
}

fn a_child_gets_the_ends_it_is_given_and_no_other() -> io::Result<()> {
    let (input, mut to_child) = bsdpipe::pipe()?;
    let (from_child, output) = bsdpipe::pipe()?;
    let mut child = Command::new("tr")
        .args(["a-z", "A-Z"])
        .stdin(input)
        .stdout(output)
        .spawn()?;
    assert_eq!(
        Counters::of_process(child.id(), 0)?.id,
        to_child.counters()?.id
    );
    to_child.write_all(b"quiet")?;
    // Had the child inherited this end too, it would never finish.
    drop(to_child);
    assert_eq!(io::read_to_string(from_child)?, "QUIET");
    assert!(child.wait()?.success());
    Ok(())
}

fn options_give_nonblocking_and_packet_pipes() -> io::Result<()> {
    let (mut reader, mut writer) = PipeOptions::new()
        .nonblocking(true)
        .packets(true)
        .create()?;
    let mut buffer = [0; 10];
    assert_eq!(
        error_kind(reader.read(&mut buffer)),
        Some(ErrorKind::WouldBlock)
    );
    writer.write_all(b"one")?;
    writer.write_all(b"three")?;
    assert_eq!(
        [reader.read(&mut buffer)?, reader.read(&mut buffer)?],
        [3, 5]
    );
    Ok(())
}

fn the_capacity_can_be_read_and_set() -> io::Result<()> {
    let (reader, mut writer) = bsdpipe::pipe()?;
    assert_eq!(reader.capacity()?, CAPACITY);
    assert_eq!(writer.set_capacity(100_000)?, 131_072);
    assert_eq!(reader.capacity()?, 131_072);
    writer.write_all(&vec![0; 131_072])?;
    assert_eq!(
        error_kind(reader.set_capacity(4096)),
        Some(ErrorKind::ResourceBusy)
    );
    assert_eq!(
        error_kind(reader.set_capacity(1 << 32)),
        Some(ErrorKind::InvalidInput)
    );
    Ok(())
}

/// The capacity, the block size and the counter `bulk`.
fn sizes(end: PipeReader) -> io::Result<(usize, usize, u64)> {
    let (capacity, bulk) = (end.capacity()?, end.counters()?.bulk);
    let block_size = File::from(OwnedFd::from(end)).metadata()?.blksize();
    Ok((capacity, block_size as usize, bulk))
}

const BULK: (usize, usize, u64) = (MIB, 64 << 10, 1);
const ORDINARY: (usize, usize, u64) = (CAPACITY, PAGE, 0);

/// Whatever `pipe` gives, adopted.
fn system_pipe() -> io::Result<(PipeReader, PipeWriter)> {
    let (reader, writer) = nix::unistd::pipe()?;
    Ok((reader.into(), writer.into()))
}

fn the_bulk_option_gives_a_large_pipe() -> io::Result<()> {
    let bulk = PipeOptions::new().bulk(true);
    assert_eq!(sizes(bulk.create()?.0)?, BULK);
    assert_eq!(sizes(bulk.bulk(false).create()?.0)?, ORDINARY);
    Mark::Linux.set()?;
    assert_eq!(sizes(bulk.create_or_linux()?.0)?, BULK);
    Ok(())
}

fn the_bulk_mark_gives_large_pipes_and_outlasts_other_marks() -> io::Result<()> {
    parameters::TAKEOVER.set(Takeover::Launched)?;
    assert!(!Mark::set_bulk(true)?);
    Mark::Launched.set()?;
    Mark::Linux.set()?.set()?;
    assert!(Mark::is_bulk()?);
    assert_eq!(sizes(system_pipe()?.0)?, BULK);
    assert!(Mark::set_bulk(false)?);
    assert_eq!(sizes(system_pipe()?.0)?, ORDINARY);
    Ok(())
}

/// Turns takeover on for this thread, under a seccomp filter that fails one call with `EPERM`.
fn take_over_and_deny(call: libc::c_long) -> io::Result<()> {
    parameters::TAKEOVER.set(Takeover::Launched)?;
    Mark::Launched.set()?;
    system::deny(call);
    Ok(())
}

fn under_a_filter_takeovers_pipe_is_known_sized_and_spliced() -> io::Result<()> {
    take_over_and_deny(libc::SYS_vmsplice)?;
    let (reader, writer) = system_pipe()?;
    // SAFETY: The request takes no argument.
    let asked = unsafe { libc::ioctl(reader.as_raw_fd(), abi::BSDPIPE_GET_SIZE as _, 0) };
    assert_eq!(Errno::result(asked), Err(Errno::ENOTTY));
    assert!(bsdpipe::is_bsdpipe(&reader));
    assert_eq!(
        [writer.set_capacity(100_000)?, reader.capacity()?],
        [131_072; 2]
    );
    let (mut file, data) = file_of(MIB)?;
    let (received, calls) = copied(&mut file, (reader, writer))?;
    assert!(received == data);
    assert_eq!(calls, 0);
    Mark::Linux.set()?;
    assert!(!bsdpipe::is_bsdpipe(system_pipe()?.0));
    Ok(())
}

fn copy_makes_writes_if_a_filter_denies_splice() -> io::Result<()> {
    take_over_and_deny(libc::SYS_splice)?;
    let (mut file, data) = file_of(MIB)?;
    let (received, calls) = copied(&mut file, system_pipe()?)?;
    assert!(received == data);
    assert_eq!(calls, 4);
    Ok(())
}

/// As in a container, where the launcher's library meets a pipe that came from outside.
fn under_a_filter_the_preload_library_leaves_takeovers_pipe_working() -> io::Result<()> {
    take_over_and_deny(libc::SYS_vmsplice)?;
    let script = r#"printf abc | LD_PRELOAD=$(bsdpipe library) python3 -Sc 'import fcntl, os
reader, writer = os.pipe()
print(fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, 100000), os.splice(0, writer, 9), os.read(reader, 9))
print(*(open(f"/proc/self/fdinfo/{fd}").read().count("takeover:\t1") for fd in (0, reader)))'"#;
    assert_eq!(system::shell(script, 0), "131072 3 b'abc'\n1 0\n");
    Ok(())
}

fn counters_follow_the_ring() -> io::Result<()> {
    let (mut reader, mut writer) = bsdpipe::pipe()?;
    writer.write_all(&[0; 100])?;
    reader.read_exact(&mut [0; 30])?;
    let counters = Counters::of_process(process::id(), writer.as_raw_fd())?;
    assert_eq!(
        (counters.ring_bytes, counters.direct_bytes, counters.queued),
        (30, 0, 70)
    );
    assert_eq!(
        (counters.readers, counters.writers, counters.capacity),
        (1, 1, CAPACITY as u64)
    );
    assert_ne!(counters.id, bsdpipe::pipe()?.0.counters()?.id);
    Ok(())
}

fn counters_follow_a_direct_write() -> io::Result<()> {
    parameters::DIRECT.set(Direct::Always)?;
    parameters::LOAN_MS.set(10_000)?;
    let (mut reader, mut writer) = bsdpipe::pipe()?;
    let sent: Vec<u8> = (0..1 << 20).map(|index| (index % 251) as u8).collect();
    let mut received = vec![0; sent.len()];
    thread::scope(|scope| {
        scope.spawn(|| writer.write_all(&sent).unwrap());
        reader.read_exact(&mut received)
    })?;
    assert!(received == sent);
    let counters = reader.counters()?;
    assert_eq!(
        (counters.direct_bytes, counters.delivered_bytes()),
        (1 << 20, 1 << 20)
    );
    assert!(counters.loans > 0);
    Ok(())
}

fn a_device_can_be_adopted_and_a_linux_pipe_has_no_counters() -> io::Result<()> {
    let device = File::options()
        .read(true)
        .write(true)
        .open("/dev/bsdpipe0")?;
    let mut writer = PipeWriter::from(OwnedFd::from(device));
    writer.write_all(b"abc")?;
    assert_eq!(writer.counters()?.queued, 3);

    let mut child = Command::new("true").stdout(Stdio::piped()).spawn()?;
    let linux = PipeReader::from(OwnedFd::from(child.stdout.take().unwrap()));
    child.wait()?;
    assert_eq!(error_kind(linux.counters()), Some(ErrorKind::InvalidInput));
    assert_eq!(linux.capacity()?, CAPACITY);
    Ok(())
}

fn the_fallback_is_a_bsdpipe_if_one_can_be_had() -> io::Result<()> {
    let (reader, mut writer) = bsdpipe::pipe_or_linux()?;
    writer.write_all(b"abc")?;
    assert_eq!(reader.counters()?.queued, 3);
    assert!(bsdpipe::is_bsdpipe(&reader));
    assert!(!bsdpipe::is_bsdpipe(File::open("/dev/null")?));
    Ok(())
}

fn the_fallback_past_the_users_limit_is_a_whole_linux_pipe() -> io::Result<()> {
    parameters::MAX_USER_SIZE.set(0)?;
    system::become_user(system::USER);
    assert!(bsdpipe::pipe().is_err());
    let options = PipeOptions::new().nonblocking(true).packets(true);
    let (mut reader, mut writer) = options.create_or_linux()?;
    assert!(!bsdpipe::is_bsdpipe(&reader));
    assert_eq!(error_kind(reader.counters()), Some(ErrorKind::InvalidInput));
    assert_eq!(writer.try_clone()?.set_capacity(100_000)?, 131_072);
    assert_eq!(reader.capacity()?, 131_072);
    writer.write_all(b"one")?;
    writer.write_all(b"three")?;
    let mut read = || reader.read(&mut [0; 10]).map_err(|error| error.kind());
    let reads = [read(), read(), read()];
    assert_eq!(reads, [Ok(3), Ok(5), Err(ErrorKind::WouldBlock)]);
    Ok(())
}

fn the_fallback_needs_no_module() -> io::Result<()> {
    module::unload_when_free();
    let ends = bsdpipe::pipe_or_linux()?;
    let (mut file, data) = file_of(4 * MIB)?;
    let (received, calls) = copied(&mut file, ends)?;
    assert!(received == data);
    assert!((1..=16).contains(&calls), "{calls}");
    Ok(())
}

/// A file with no name, and what it holds.
fn file_of(size: usize) -> io::Result<(File, Vec<u8>)> {
    let data: Vec<u8> = (0..size).map(|index| (index % 251) as u8).collect();
    let path = env::temp_dir().join(format!("copied-{}", process::id()));
    fs::write(&path, &data)?;
    let file = File::open(&path)?;
    fs::remove_file(&path)?;
    Ok((file, data))
}

/// Gives what `bsdpipe::copy` delivers, and how many calls of `write` it took.
fn copied(file: &mut File, ends: (PipeReader, PipeWriter)) -> io::Result<(Vec<u8>, usize)> {
    let (mut reader, mut writer) = ends;
    let reading = thread::spawn(move || {
        let mut received = Vec::new();
        reader.read_to_end(&mut received).map(|_| received)
    });
    const CALLS: &str = "/proc/thread-self/io";
    let writes = || fs::read_to_string(CALLS).map(|io| system::statistic(&io, "syscw:"));
    let before = writes()?;
    // As a caller of `io::copy` writes it.
    #[expect(clippy::unnecessary_mut_passed)]
    let count = bsdpipe::copy(file, &mut writer)?;
    let calls = writes()? - before;
    drop(writer);
    let received = reading.join().unwrap()?;
    assert_eq!(count, received.len() as u64);
    Ok((received, calls))
}

fn copy_splices_the_rest_of_a_file() -> io::Result<()> {
    let (mut file, data) = file_of(4 * MIB)?;
    for (mode, referred) in [(Splice::Auto, 0), (Splice::Refer, data.len() as u64 - 5)] {
        parameters::SPLICE.set(mode)?;
        file.seek(SeekFrom::Start(5))?;
        let ends = bsdpipe::pipe()?;
        let watched = ends.0.try_clone()?;
        let (received, calls) = copied(&mut file, ends)?;
        assert!(received == data[5..]);
        assert_eq!((calls, file.stream_position()?), (0, data.len() as u64));
        assert_eq!(watched.counters()?.zero_copy_in_bytes, referred);
    }
    Ok(())
}

fn copy_makes_large_writes_where_it_cannot_splice() -> io::Result<()> {
    // This file has no `splice_read`.
    let value = "x".repeat(100_000);
    let mut command = Command::new("/bin/cat");
    command.env_clear().env("A", &value);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    // Its answer shows that `exec` has finished.
    child.stdin.as_mut().unwrap().write_all(b"x")?;
    child.stdout.as_mut().unwrap().read_exact(&mut [0])?;
    let mut file = File::open(format!("/proc/{}/environ", child.id()))?;
    let (received, calls) = copied(&mut file, bsdpipe::pipe()?)?;
    child.wait()?;
    assert!(received == format!("A={value}\0").as_bytes());
    assert_eq!(calls, 1);
    Ok(())
}

fn copy_loses_nothing_at_a_full_pipe_and_reports_a_broken_one() -> io::Result<()> {
    let (mut file, _) = file_of(4 * MIB)?;
    let (reader, writer) = PipeOptions::new().nonblocking(true).create()?;
    let outcome = bsdpipe::copy(&file, &writer);
    assert_eq!(error_kind(outcome), Some(ErrorKind::WouldBlock));
    assert_eq!(file.stream_position()?, reader.counters()?.queued);
    drop(reader);
    let outcome = bsdpipe::copy(&file, &writer);
    assert_eq!(error_kind(outcome), Some(ErrorKind::BrokenPipe));
    Ok(())
}

fn parameters_can_be_read_and_set() -> io::Result<()> {
    use parameters::*;

    for number in [
        MINDIRECT,
        SPIN_NS,
        BATCH_US,
        LOAN_MS,
        MAX_SIZE,
        MAX_USER_SIZE,
        MAX_USER_PINNED,
    ] {
        number.set(number.get()?)?;
    }
    assert_eq!((NODES.get()?, MAX_SIZE.get()?), (4, 1 << 20));
    for value in [Timestamps::Off, Timestamps::Precise, Timestamps::Tick] {
        TIMESTAMPS.set(value)?;
        assert_eq!(TIMESTAMPS.get()?, value);
    }
    for value in [Splice::Refer, Splice::Copy, Splice::Auto] {
        SPLICE.set(value)?;
        assert_eq!(SPLICE.get()?, value);
    }
    for value in [Blksize::Large, Blksize::Page, Blksize::Auto] {
        BLKSIZE.set(value)?;
        assert_eq!(BLKSIZE.get()?, value);
    }
    let error = LOAN_MS.set(0).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(error.to_string().contains("loan_ms"));
    Ok(())
}

/// Checks the example's exit status, and gives all that it printed.
fn example(name: &str, status: i32) -> String {
    let folder = env::current_exe().unwrap().with_file_name("../examples");
    system::output_of(&mut Command::new(folder.join(name)), status)
}

fn the_rust_example_delivers_and_counts_every_byte() {
    let checksum = system::shell("head -c 16M /dev/zero | tr '\\0' x | sha256sum", 0);
    let output = example("checksum", 0);
    let words = output.strip_prefix(&checksum).expect(&output).split(' ');
    let total: usize = words.flat_map(str::parse::<usize>).sum();
    // The reader is running while the three counts are read, so they may miss or repeat one ringful.
    assert!(total.abs_diff(16 * MIB) <= MIB, "{output}");
}

fn the_tokio_example_streams_through_a_bulk_pipe() {
    let all = 16 * MIB;
    let line = format!("sent {all}, received {all}; a bsdpipe of {MIB} bytes counted {all}\n");
    assert_eq!(example("asynchronous", 0), line);
}

fn the_c_example_resizes_and_uses_a_pair() {
    assert_eq!(example("pair", 0), "hello through a pipe of 262144 bytes\n");
}

fn without_the_module_the_examples_say_so() {
    module::unload_when_free();
    assert!(example("checksum", 1).contains("modprobe bsdpipe"));
    assert!(example("pair", 1).contains("is the module loaded?"));
}
