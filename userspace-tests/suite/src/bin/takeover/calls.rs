// SPDX-License-Identifier: GPL-2.0

//! The calls that the kernel keeps for its own pipe, on every kind of bsdpipe.

use std::{io::Write, os::unix::net::UnixStream};

use nix::{
    fcntl::{self, FcntlArg, SpliceFFlags, fcntl},
    sys::sendfile::sendfile,
};
use suite::{
    prelude::*,
    takeover::{Maker, maker, system_pipe},
    tracer::Tracer,
};

pub fn add(suite: &mut Suite) {
    cases!(suite.on_each_way: the_calls_work_on_the_modules_own_pipes);
    cases!(suite.once:
        only_the_pipes_of_takeover_refer_by_default,
        the_calls_work_beside_the_function_tracer,
        vmsplice_races_with_dup2,
        leave_to_read_a_file_is_asked_once,
    );
}

/// Makes each of the calls on an empty pipe, by the real system call, and leaves it empty.
#[track_caller]
pub fn make_each_call(reader: &mut Reader, writer: &mut Writer) {
    const LEN: usize = 100;
    let (flags, start) = (SpliceFFlags::empty(), writer.position);
    let bytes = |part: usize| stream::at(start + part * LEN, LEN);
    let size = fcntl(&*reader, FcntlArg::F_SETPIPE_SZ(LARGE as i32));
    assert_eq!(
        [size, fcntl(&*writer, FcntlArg::F_GETPIPE_SZ)],
        [Ok(LARGE as i32); 2]
    );

    let (mut near, far) = UnixStream::pair().unwrap();
    near.write_all(&[bytes(1), bytes(2)].concat()).unwrap();
    assert_eq!(
        fcntl::vmsplice(&*writer, &[IoSlice::new(bytes(0))], flags),
        Ok(LEN)
    );
    assert_eq!(
        fcntl::splice(&far, None, &*writer, None, LEN, flags),
        Ok(LEN)
    );
    assert_eq!(sendfile(&*writer, &far, None, LEN), Ok(LEN));
    writer.position += 3 * LEN;

    let (mut copy, copier) = system_pipe();
    copy.position = start;
    assert_eq!(fcntl::tee(&*reader, copier, 3 * LEN, flags), Ok(3 * LEN));
    copy.get_exactly(3 * LEN);
    reader.get_exactly(3 * LEN);
}

fn the_calls_work_on_the_modules_own_pipes(way: Way) {
    let (mut reader, mut writer) = way.open();
    module::set("takeover", "launched");
    make_each_call(&mut reader, &mut writer);
    assert_eq!(maker(reader), Maker::Module);
}

fn only_the_pipes_of_takeover_refer_by_default() {
    module::set("takeover", "all");
    let referred = |(mut reader, writer): (Reader, Writer)| {
        assert_eq!(
            sendfile(writer, stream_file(PAGE), Some(&mut 0), PAGE),
            Ok(PAGE)
        );
        reader.get_exactly(PAGE);
        counters(reader).zero_copy_in_bytes
    };
    assert_eq!([system_pipe(), Way::Pair.open()].map(referred), [PAGE, 0]);
    module::set("splice", Splice::Copy);
    assert_eq!(referred(system_pipe()), 0);
}

/// With two users of a function, ftrace calls them in another way.
fn the_calls_work_beside_the_function_tracer() {
    module::set("takeover", "all");
    module::set("max_user_size", CAPACITY);
    let functions = "create_pipe_files do_splice do_tee pipe_fcntl bsdpipe_ftrace_resume";
    let tracer = Tracer::of_functions(functions).unwrap();
    let worked = Process::start(&[], || {
        let (mut reader, mut writer) = system_pipe();
        make_each_call(&mut reader, &mut writer);
        system::become_user(USER);
        let pipes = [(); 2].map(|()| system_pipe());
        assert_eq!(
            pipes.map(|(reader, _)| maker(reader)),
            [Maker::Takeover, Maker::Linux]
        );
    })
    .succeeds();
    let trace = tracer.text();
    drop(tracer);
    assert!(worked && trace.contains("do_tee"));
}

/// The hook and then the call each look the descriptor up.
fn vmsplice_races_with_dup2() {
    module::set("takeover", "all");
    let pipes = [system_pipe(), pipe::linux_pipe()];
    let (target, stop) = (pipes[0].1.duplicate(), AtomicBool::new(false));
    let mut moved = 0;
    thread::scope(|scope| {
        scope.spawn(|| {
            for (_, writer) in pipes
                .iter()
                .cycle()
                .take_while(|_| !stop.load(Ordering::Relaxed))
            {
                // SAFETY: The descriptor stays open, and is `target`'s.
                unsafe { libc::dup2(writer.as_fd().as_raw_fd(), target.as_raw_fd()) };
            }
        });
        for _ in 0..5000 / system::slowdown() {
            let result = fcntl::vmsplice(&target, &[IoSlice::new(b"x")], SpliceFFlags::empty());
            assert!(matches!(result, Ok(1) | Err(Errno::EBADF)), "{result:?}");
            let queued = pipes.iter().filter(|(reader, _)| reader.queued() != 0);
            let count: usize = queued
                .map(|(reader, _)| read(reader, &mut [0; 2]).unwrap())
                .sum();
            assert_eq!(count, result.unwrap_or(0));
            moved += count;
        }
        stop.store(true, Ordering::Relaxed);
    });
    assert!(moved > 0);
}

/// fanotify is asked wherever the security modules are.
fn leave_to_read_a_file_is_asked_once() {
    use nix::sys::fanotify::*;
    let group = Fanotify::init(
        InitFlags::FAN_CLASS_CONTENT | InitFlags::FAN_NONBLOCK,
        EventFFlags::O_RDONLY,
    );
    // For vm/init, since this taints Debian's kernels.
    fs::write("/run/used-fanotify", "").unwrap();
    let (group, path) = (group.unwrap(), "/tmp/watched");
    fs::write(path, "ab").unwrap();
    let (add, mask) = (MarkFlags::FAN_MARK_ADD, MaskFlags::FAN_ACCESS_PERM);
    group.mark(add, mask, fcntl::AT_FDCWD, Some(path)).unwrap();
    module::set("takeover", "all");
    for (kind, (_reader, writer)) in [
        (Maker::Linux, pipe::linux_pipe()),
        (Maker::Takeover, system_pipe()),
    ] {
        let (file, mut asked) = (File::open(path).unwrap(), 0);
        assert_eq!(maker(&writer), kind);
        let mover = thread::spawn(move || {
            let spliced = fcntl::splice(&file, None, &writer, None, 1, SpliceFFlags::empty());
            [spliced, sendfile(&writer, &file, None, 1)]
        });
        wait_until("both calls have ended", || {
            for event in group.read_events().unwrap_or_default() {
                let response = FanotifyResponse::new(event.fd().unwrap(), Response::FAN_ALLOW);
                group.write_response(response).unwrap();
                asked += 1;
            }
            mover.is_finished()
        });
        assert_eq!((mover.join().unwrap(), asked), ([Ok(1); 2], 2), "{kind:?}");
    }
}
