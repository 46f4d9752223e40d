// SPDX-License-Identifier: GPL-2.0

//! `fs.pipe-max-size`, `fs.pipe-user-pages-*`, and what happens past `max_user_size`.

use std::os::unix::fs::PermissionsExt;

use nix::fcntl::{FcntlArg, fcntl};
use suite::{
    prelude::*,
    takeover::{self, Maker, maker, system_pipe},
};

use crate::{
    fifos::new_fifo,
    users::{CAP_SYS_ADMIN, CAP_SYS_RESOURCE, Form, User, with_settings},
};

pub fn add(suite: &mut Suite) {
    cases!(suite.once: the_kernels_setting_bounds_a_pipe, past_the_users_bound_pipes_are_linuxs);
    cases!(suite.once:
        past_the_soft_limit_new_pipes_have_two_pages,
        past_the_hard_limit_no_pipe_is_made,
        a_resize_counts_against_the_pipes_maker,
        a_resize_that_fails_is_not_counted,
        either_capability_lifts_the_limits_on_pages,
    );
}

/// For a user: a new pipe's size, and what asking for 4 MiB and for 8 MiB gives.
fn sizes((reader, _): (Reader, Writer)) -> [nix::Result<i32>; 3] {
    let grow = |size: usize| FcntlArg::F_SETPIPE_SZ(size as i32);
    [FcntlArg::F_GETPIPE_SZ, grow(4 * MIB), grow(8 * MIB)].map(|call| fcntl(&reader, call))
}

fn the_kernels_setting_bounds_a_pipe() {
    let (size, refused) = (|bytes: usize| Ok(bytes as i32), Err(Errno::EPERM));
    // The first is set with no hook to see it, and the kernel rounds it up.
    takeover::end();
    for (limit, expected) in [
        (3 * MIB, [size(CAPACITY), size(4 * MIB), refused]),
        (PAGE, [size(PAGE), refused, refused]),
    ] {
        with_settings(&[("pipe-max-size", limit)], || {
            module::set("takeover", "all");
            system::become_user(USER);
            let ours = system_pipe();
            assert_eq!(maker(&ours.0), Maker::Takeover);
            assert_eq!([ours, pipe::linux_pipe()].map(sizes), [expected; 2]);
            assert_eq!(sizes(Way::Pair.open()), [size(CAPACITY), refused, refused]);
        });
    }
}

fn past_the_users_bound_pipes_are_linuxs() {
    module::set("takeover", "all");
    module::set("max_user_size", 2 * CAPACITY);
    let fifos = [(); 2].map(|()| new_fifo());
    for path in &fifos {
        fs::set_permissions(path, fs::Permissions::from_mode(0o666)).unwrap();
    }
    system::become_user(USER);
    let mut pipes = vec![
        system_pipe(),
        pipe::open_ends(&fifos[0]).unwrap(),
        system_pipe(),
    ];
    pipes.extend(fifos.iter().map(|path| pipe::open_ends(path).unwrap()));
    let makers = Vec::from_iter(pipes.iter_mut().map(|(reader, writer)| {
        writer.put_whole(100);
        reader.get_exactly(100);
        maker(reader)
    }));
    use Maker::{Linux, Takeover};
    assert_eq!(makers, [Takeover, Takeover, Linux, Takeover, Linux]);
    pipes.remove(0);
    assert_eq!(maker(system_pipe().0), Takeover);
}

/// Makes pipes by turns as the `makers` would, and notes what each call gives.
struct Trial {
    makers: std::iter::Cycle<std::array::IntoIter<Maker, 2>>,
    form: Form,
    pipes: Vec<OwnedFd>,
    seen: Vec<nix::Result<usize>>,
}

impl Trial {
    fn make(&mut self, user: User, count: usize) {
        for expected in self.makers.by_ref().take(count) {
            let marks = if expected == Maker::Linux {
                abi::BSDPIPE_PER_LINUX
            } else {
                0
            };
            let made = user.makes(self.form, marks).map(|end| {
                assert_eq!(maker(&end), expected, "after {:?}", self.seen);
                let size = fcntl(&end, FcntlArg::F_GETPIPE_SZ).unwrap();
                self.pipes.push(end);
                size as usize / PAGE
            });
            self.seen.push(made);
        }
    }

    fn resize(&mut self, user: User, index: usize, pages: usize) {
        let call = || {
            fcntl(
                &self.pipes[index],
                FcntlArg::F_SETPIPE_SZ((pages * PAGE) as i32),
            )
        };
        self.seen
            .push(user.runs(call).map(|size| size as usize / PAGE));
    }
}

/// Under these limits, `steps` must give these sizes in pages: on Linux's pipes, on takeover's, and on a mix.
fn compare(
    soft: usize,
    hard: usize,
    steps: impl Fn(&mut Trial),
    expected: impl Fn(Errno) -> Vec<nix::Result<usize>>,
) {
    use Maker::{Linux, Takeover};
    module::set("takeover", "all");
    with_settings(
        &[
            ("pipe-user-pages-soft", soft),
            ("pipe-user-pages-hard", hard),
        ],
        || {
            for makers in [
                [Linux; 2],
                [Takeover; 2],
                [Linux, Takeover],
                [Takeover, Linux],
            ] {
                for (form, refusal) in [
                    (Form::Anonymous, Errno::ENFILE),
                    (Form::Named, Errno::ENOMEM),
                ] {
                    let mut trial = Trial {
                        makers: makers.into_iter().cycle(),
                        form,
                        pipes: Vec::new(),
                        seen: Vec::new(),
                    };
                    steps(&mut trial);
                    assert_eq!(trial.seen, expected(refusal), "{makers:?}, {form:?}");
                }
            }
        },
    );
}

const PLAIN: User = User::plain(USER);
const DENIED: nix::Result<usize> = Err(Errno::EPERM);

fn past_the_soft_limit_new_pipes_have_two_pages() {
    let steps = |trial: &mut Trial| {
        trial.make(PLAIN, 4);
        trial.resize(PLAIN, 3, 8);
        trial.resize(PLAIN, 3, 4);
        trial.make(User::plain(OTHER_USER), 1);
        trial.pipes.remove(0);
        trial.make(PLAIN, 2);
    };
    compare(40, 0, steps, |_| {
        vec![
            Ok(16),
            Ok(16),
            Ok(2),
            Ok(2),
            DENIED,
            Ok(4),
            Ok(16),
            Ok(16),
            Ok(2),
        ]
    });
}

fn past_the_hard_limit_no_pipe_is_made() {
    let steps = |trial: &mut Trial| {
        trial.make(PLAIN, 4);
        trial.resize(PLAIN, 0, 8);
        trial.make(PLAIN, 1);
    };
    compare(0, 40, steps, |refusal| {
        vec![Ok(16), Ok(16), Err(refusal), Err(refusal), Ok(8), Ok(16)]
    });
    compare(16, 20, steps, |refusal| {
        vec![Ok(16), Ok(2), Ok(2), Err(refusal), Ok(8), Ok(2)]
    });
}

fn a_resize_counts_against_the_pipes_maker() {
    let steps = |trial: &mut Trial| {
        let other = User::plain(OTHER_USER);
        trial.make(PLAIN, 1);
        trial.resize(other, 0, 64);
        trial.resize(other, 0, 32);
        trial.make(other, 1);
        trial.make(PLAIN, 1);
    };
    compare(40, 0, steps, |_| {
        vec![Ok(16), DENIED, Ok(32), Ok(16), Ok(2)]
    });
}

fn a_resize_that_fails_is_not_counted() {
    let steps = |trial: &mut Trial| {
        trial.make(PLAIN, 1);
        let writer = trial.pipes[0].reopen(OFlag::O_WRONLY).unwrap();
        Writer::new(writer).put_whole(2 * PAGE);
        trial.resize(PLAIN, 0, 1);
        trial.resize(PLAIN, 0, 64);
        trial.make(PLAIN, 2);
    };
    compare(40, 0, steps, |_| {
        vec![Ok(16), Err(Errno::EBUSY), DENIED, Ok(16), Ok(2)]
    });
}

/// The pipes count all the same. Only one of the two lifts `fs.pipe-max-size` as well.
fn either_capability_lifts_the_limits_on_pages() {
    const OVER_MAX_SIZE: usize = 2 * MIB / PAGE;
    for (capability, largest) in [
        (CAP_SYS_ADMIN, DENIED),
        (CAP_SYS_RESOURCE, Ok(OVER_MAX_SIZE)),
    ] {
        let steps = |trial: &mut Trial| {
            let capable = PLAIN.with(capability);
            trial.make(capable, 2);
            trial.resize(capable, 0, 32);
            trial.make(PLAIN, 1);
            trial.resize(PLAIN, 0, 16);
            trial.resize(capable, 1, OVER_MAX_SIZE);
        };
        compare(16, 20, steps, |refusal| {
            vec![Ok(16), Ok(16), Ok(32), Err(refusal), Ok(16), largest]
        });
    }
}
