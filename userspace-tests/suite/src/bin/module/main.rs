// SPDX-License-Identifier: GPL-2.0

//! Tests of what bsdpipe has and Linux's pipe has not, so that there is nothing to compare with.

mod administration;
mod bad_calls;
mod fifos;
mod interrupted_opens;
mod loans;
mod pages;
mod pairs;
mod records;
mod resources;
mod timestamps;
mod totals;
mod transfer;

fn main() -> std::process::ExitCode {
    let mut suite = suite::harness::Suite::default();
    transfer::add(&mut suite);
    loans::add(&mut suite);
    pages::add(&mut suite);
    resources::add(&mut suite);
    timestamps::add(&mut suite);
    bad_calls::add(&mut suite);
    pairs::add(&mut suite);
    fifos::add(&mut suite);
    interrupted_opens::add(&mut suite);
    totals::add(&mut suite);
    records::add(&mut suite);
    administration::add(&mut suite);
    suite.run()
}
