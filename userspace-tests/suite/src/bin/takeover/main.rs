// SPDX-License-Identifier: GPL-2.0

//! Tests of the `takeover` parameter itself. The conformance suite compares its pipes with Linux's.

mod bulk;
mod calls;
mod fifos;
#[cfg(target_arch = "x86_64")]
mod i386;
mod late_open;
mod limits;
mod modes;
mod rules;
mod seccomp;
mod switching;
mod users;
mod wchan;

fn main() -> std::process::ExitCode {
    let mut suite = suite::harness::Suite::default();
    modes::add(&mut suite);
    rules::add(&mut suite);
    fifos::add(&mut suite);
    late_open::add(&mut suite);
    limits::add(&mut suite);
    bulk::add(&mut suite);
    calls::add(&mut suite);
    seccomp::add(&mut suite);
    wchan::add(&mut suite);
    #[cfg(target_arch = "x86_64")]
    i386::add(&mut suite);
    switching::add(&mut suite);
    suite.run()
}
