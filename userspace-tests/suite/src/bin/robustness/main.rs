// SPDX-License-Identifier: GPL-2.0

//! The faults that other pipes have had, unusual memory, limits, unloading and failures inside the kernel.

mod charges;
mod disturbed_loans;
mod injection;
mod injector;
mod limits;
mod memory_kinds;
mod notifications;
mod priorities;
mod races;
mod references;
mod storage;
mod waiting;

fn main() -> std::process::ExitCode {
    let mut suite = suite::harness::Suite::default();
    disturbed_loans::add(&mut suite);
    storage::add(&mut suite);
    waiting::add(&mut suite);
    notifications::add(&mut suite);
    memory_kinds::add(&mut suite);
    priorities::add(&mut suite);
    limits::add(&mut suite);
    references::add(&mut suite);
    charges::add(&mut suite);
    races::add(&mut suite);
    injection::add(&mut suite);
    suite.run()
}
