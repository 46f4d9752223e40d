// SPDX-License-Identifier: GPL-2.0

//! Who gets a bulk pipe, and how large it is. The conformance suite compares one with Linux's pipe of that size.

use abi::{BSDPIPE_PER_BULK as BULK, BSDPIPE_PER_LAUNCHED as LAUNCHED, BSDPIPE_PER_LINUX as LINUX};
use nix::fcntl::{FcntlArg, fcntl};
use suite::{
    prelude::*,
    takeover::{Maker, maker},
};

use crate::users::{Form, User, with_settings};

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        the_mark_asks_for_a_bulk_pipe_wherever_takeover_gives_one,
        the_first_open_of_a_fifo_decides,
        a_bulk_pipe_is_no_larger_than_the_limit,
        past_half_of_the_kernels_allowance_pipes_are_ordinary,
        past_half_of_max_user_size_pipes_are_ordinary,
        a_bulk_pipe_counts_in_full_and_can_be_resized,
    );
}

const PLAIN: User = User::plain(USER);
const FORMS: [Form; 2] = [Form::Anonymous, Form::Named];

/// A pipe's kind, with its capacity.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Linux,
    Ordinary(usize),
    Bulk(usize),
}

const ORDINARY: Kind = Kind::Ordinary(CAPACITY);
const WHOLE: Kind = Kind::Bulk(MIB);

fn kind(end: &OwnedFd) -> Kind {
    if maker(end) == Maker::Linux {
        return Kind::Linux;
    }
    let size = fcntl(end, FcntlArg::F_GETPIPE_SZ).unwrap() as usize;
    match counters(end).bulk {
        0 => Kind::Ordinary(size),
        _ => Kind::Bulk(size),
    }
}

fn by_mark(form: Form) -> OwnedFd {
    PLAIN.makes(form, LAUNCHED | BULK).unwrap()
}

/// The reading end of a pair that was asked for with `BSDPIPE_BULK`.
fn by_flag() -> OwnedFd {
    PLAIN.runs(pipe::bulk_pair).0
}

fn the_mark_asks_for_a_bulk_pipe_wherever_takeover_gives_one() {
    use Kind::Linux;
    for (mode, kinds) in [
        ("all", [ORDINARY, WHOLE, WHOLE, Linux]),
        ("launched", [ORDINARY, WHOLE, Linux, Linux]),
        ("off", [Linux; 4]),
    ] {
        module::set("takeover", mode);
        for form in FORMS {
            let marks = [LAUNCHED, LAUNCHED | BULK, BULK, LAUNCHED | BULK | LINUX];
            let seen = marks.map(|marks| kind(&PLAIN.makes(form, marks).unwrap()));
            assert_eq!(seen, kinds, "{mode}, {form:?}");
        }
    }
}

fn the_first_open_of_a_fifo_decides() {
    module::set("takeover", "all");
    let path = crate::fifos::new_fifo();
    let open = |marks| {
        suite::takeover::marked(LAUNCHED | marks, || pipe::open(&path, OFlag::O_RDWR)).unwrap()
    };
    for (first, expected) in [(BULK, WHOLE), (0, ORDINARY), (BULK, WHOLE)] {
        let ends = [open(first), open(first ^ BULK)];
        assert_eq!(ends.each_ref().map(kind), [expected; 2]);
    }
}

fn a_bulk_pipe_is_no_larger_than_the_limit() {
    module::set("takeover", "all");
    for (limit, size) in [(4 * MIB, MIB), (MIB / 2, MIB / 2)] {
        with_settings(&[("pipe-max-size", limit)], || {
            assert_eq!(
                FORMS.map(|form| kind(&by_mark(form))),
                [Kind::Bulk(size); 2]
            );
        });
        module::set("max_size", limit);
        assert_eq!(kind(&by_flag()), Kind::Bulk(size));
        module::set("max_size", MIB);
    }
    with_settings(&[("pipe-max-size", PAGE)], || {
        assert_eq!(FORMS.map(|form| by_mark(form).size()), [Ok(PAGE); 2]);
    });
}

/// Half of it is two bulk pipes and three ordinary ones.
const ALLOWANCE: usize = 2 * (2 * MIB + 3 * CAPACITY);

#[track_caller]
fn check_that_two_are_bulk(make: impl Fn() -> OwnedFd) {
    let mut ends = Vec::from_iter((0..4).map(|_| make()));
    assert_eq!(
        Vec::from_iter(ends.iter().map(kind)),
        [WHOLE, WHOLE, ORDINARY, ORDINARY]
    );
    assert_eq!(
        nix::sys::stat::fstat(&ends[2]).unwrap().st_blksize as usize,
        PAGE
    );
    ends.remove(0);
    assert_eq!(kind(&make()), WHOLE);
}

fn past_half_of_the_kernels_allowance_pipes_are_ordinary() {
    const PAGES: usize = ALLOWANCE / PAGE;
    module::set("takeover", "all");
    for (soft, hard) in [
        (PAGES, 0),
        (0, PAGES),
        (PAGES, 4 * PAGES),
        (4 * PAGES, PAGES),
    ] {
        with_settings(
            &[
                ("pipe-user-pages-soft", soft),
                ("pipe-user-pages-hard", hard),
            ],
            || {
                for form in FORMS {
                    check_that_two_are_bulk(|| by_mark(form));
                }
                // The user's Linux pipes count too.
                let linux = PLAIN.makes(Form::Anonymous, LINUX).unwrap();
                fcntl(&linux, FcntlArg::F_SETPIPE_SZ(2 * MIB as i32)).unwrap();
                assert_eq!(kind(&by_mark(Form::Anonymous)), ORDINARY);
            },
        );
    }
}

fn past_half_of_max_user_size_pipes_are_ordinary() {
    module::set("takeover", "all");
    module::set("max_user_size", ALLOWANCE);
    for form in FORMS {
        check_that_two_are_bulk(|| by_mark(form));
    }
    check_that_two_are_bulk(by_flag);
}

fn a_bulk_pipe_counts_in_full_and_can_be_resized() {
    module::set("takeover", "all");
    with_settings(&[("pipe-user-pages-soft", 2 * MIB / PAGE)], || {
        let (bulk, linux) = (
            by_mark(Form::Anonymous),
            [(); 2].map(|()| PLAIN.makes(Form::Anonymous, LINUX).unwrap()),
        );
        let resize = |end: &OwnedFd, size: usize| {
            PLAIN.runs(|| fcntl(end, FcntlArg::F_SETPIPE_SZ(size as i32)))
        };
        assert_eq!(
            (kind(&bulk), resize(&linux[0], MIB)),
            (WHOLE, Err(Errno::EPERM))
        );
        assert_eq!(resize(&bulk, CAPACITY), Ok(CAPACITY as i32));
        assert_eq!(resize(&linux[0], MIB), Ok(MIB as i32));
    });
}
