// SPDX-License-Identifier: GPL-2.0

//! Who gets which pipe.

use std::path::Path;

use abi::{BSDPIPE_PER_BULK as BULK, BSDPIPE_PER_LAUNCHED as LAUNCHED, BSDPIPE_PER_LINUX as LINUX};
use suite::{
    prelude::*,
    takeover::{self, Maker, maker, marked, system_pipe},
};

use crate::fifos::new_fifo;

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        off_installs_no_hook,
        the_mode_and_the_marks_choose,
        blksize_chooses_the_block_size_of_open_pipes,
        a_library_that_stands_in_for_pipe_is_refused_under_the_linux_mark,
        a_linux_pipe_reopens_as_itself,
        a_notification_pipe_is_linuxs,
        a_core_dump_goes_through_linuxs_pipe,
    );
}

fn off_installs_no_hook() {
    assert_eq!(module::get("takeover"), "off");
    takeover::end();
    assert_eq!(maker(marked(LAUNCHED, system_pipe).0), Maker::Linux);
    module::set("takeover", "launched");
    assert!(takeover::hooks() > 0);
}

fn the_mode_and_the_marks_choose() {
    use Maker::{Linux, Takeover};
    let table = [
        ("all", [Takeover, Takeover, Linux, Linux]),
        ("launched", [Linux, Takeover, Linux, Linux]),
        ("off", [Linux; 4]),
    ];
    // It keeps the hooks, so that `off` is shown to decide by itself.
    let mut kept = Vec::new();
    for (mode, makers) in table {
        module::set("takeover", mode);
        for (marks, expected) in [0, LAUNCHED, LINUX, LAUNCHED | LINUX]
            .into_iter()
            .zip(makers)
        {
            let fifo = || pipe::open_ends(&new_fifo()).unwrap();
            for (mut reader, mut writer) in [marked(marks, system_pipe), marked(marks, fifo)] {
                writer.put_whole(100);
                reader.get_exactly(100);
                assert_eq!(
                    [maker(&reader), maker(&writer)],
                    [expected; 2],
                    "{mode}, {marks:#x}"
                );
                kept.push(reader);
            }
            assert_eq!(maker(marked(marks, || Way::Pair.open()).0), Maker::Module);
        }
    }
}

fn blksize_chooses_the_block_size_of_open_pipes() {
    const BLOCK: usize = 64 << 10;
    module::set("takeover", "all");
    let bulk = marked(LAUNCHED | BULK, system_pipe);
    let own_inodes = [bulk, system_pipe(), Way::Pair.open(), Way::Fifo.open()];
    let fifo = pipe::open_ends(&new_fifo()).unwrap();
    assert_eq!(maker(&fifo.0), Maker::Takeover);
    let other_inodes = [fifo, Way::Device.open(), pipe::linux_pipe()];
    let block_size = |(reader, writer): &(Reader, Writer)| {
        let ends = [reader.as_fd(), writer.as_fd()];
        let [size, same] = ends.map(|end| nix::sys::stat::fstat(end).unwrap().st_blksize);
        assert_eq!(size, same);
        size as usize
    };
    for (value, sizes) in [
        ("large", [BLOCK; 4]),
        ("page", [PAGE; 4]),
        ("auto", [BLOCK, PAGE, PAGE, PAGE]),
    ] {
        module::set("blksize", value);
        assert_eq!(own_inodes.each_ref().map(block_size), sizes, "{value}");
        assert_eq!(
            other_inodes.each_ref().map(block_size),
            [PAGE; 3],
            "{value}"
        );
    }
}

fn a_library_that_stands_in_for_pipe_is_refused_under_the_linux_mark() {
    let control = pipe::open(pipe::CONTROL, OFlag::O_RDONLY).unwrap();
    let mut fds = [-1; 2];
    let mut request = abi::bsdpipe_pair_and_close {
        fds: fds.as_mut_ptr() as u64,
        control: control.as_raw_fd(),
        ..Default::default()
    };
    let address = &raw mut request as usize;
    // SAFETY: The call writes only to `fds` and `request`.
    let call = || unsafe { pipe::ioctl(&control, abi::BSDPIPE_PAIR_AND_CLOSE, address) };
    assert_eq!(marked(LINUX, call), Err(Errno::EPERM));
    assert_eq!((request.control, fds), (control.as_raw_fd(), [-1; 2]));
}

fn a_linux_pipe_reopens_as_itself() {
    module::set("takeover", "all");
    let (reader, mut writer) = pipe::linux_pipe();
    writer.put_whole(100);
    let again = reader.reopen(OFlag::O_RDONLY).unwrap();
    assert_eq!((maker(&again), again.queued()), (Maker::Linux, 100));
    let path = reader.reopen(OFlag::O_PATH).unwrap();
    drop((reader, writer, again));
    assert_eq!(maker(path.reopen(OFlag::O_RDONLY).unwrap()), Maker::Linux);
}

fn a_notification_pipe_is_linuxs() {
    const NOTIFICATION_PIPE: OFlag = OFlag::O_EXCL;
    let make = || nix::unistd::pipe2(NOTIFICATION_PIPE).map(|(reader, _)| maker(reader));
    let on_linux = make();
    module::set("takeover", "all");
    assert_eq!(make(), on_linux);
    assert!(matches!(on_linux, Ok(Maker::Linux) | Err(Errno::ENOPKG)));
}

fn a_core_dump_goes_through_linuxs_pipe() {
    const PATTERN: &str = "/proc/sys/kernel/core_pattern";
    module::set("takeover", "all");
    let script =
        "cat /proc/self/fdinfo/0 >/tmp/core-pipe; cat >/tmp/core-part; mv /tmp/core-part /tmp/core";
    fs::write("/tmp/core-helper", script).unwrap();
    let old = fs::read(PATTERN).unwrap();
    fs::write(PATTERN, "|/bin/sh /tmp/core-helper").unwrap();
    let status = std::process::Command::new("sh")
        .args(["-c", "kill -ABRT $$"])
        .status();
    fs::write(PATTERN, old).unwrap();
    assert!(std::os::unix::process::ExitStatusExt::core_dumped(
        &status.unwrap()
    ));
    wait_until("the helper ends", || Path::new("/tmp/core").exists());
    assert!(fs::read("/tmp/core").unwrap().starts_with(b"\x7fELF"));
    let seen = fs::read_to_string("/tmp/core-pipe").unwrap();
    assert!(seen.contains("ino:") && !seen.contains("bsdpipe"), "{seen}");
    fs::remove_file("/tmp/core").unwrap();
}
