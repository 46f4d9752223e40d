// SPDX-License-Identifier: GPL-2.0

//! Runs each case in a process of its own, under a time limit and with the default parameters.
//!
//! A case also fails if it leaves the module in use or a page pinned.

use std::{process::ExitCode, time::Duration};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::{Pid, setpgid},
};

use crate::{
    module::{self, Parameters, Route},
    pipe::Way,
    stream, system,
    task::{Process, holds_within},
};

/// Adds functions to a [`Suite`] under their own names: `cases!(suite.on_each_way: first, second)`.
#[macro_export]
macro_rules! cases {
    ($suite:ident.$add:ident: $($case:ident),+ $(,)?) => {
        $($suite.$add(concat!(module_path!(), "::", stringify!($case)), $case);)+
    };
}

struct Case {
    name: String,
    run: Box<dyn Fn()>,
    time_limit: Duration,
}

pub struct Suite {
    cases: Vec<Case>,
    /// For the cases that are added from now on.
    pub time_limit: Duration,
}

impl Default for Suite {
    fn default() -> Self {
        Self {
            cases: Vec::new(),
            time_limit: Duration::from_secs(60),
        }
    }
}

impl Suite {
    pub fn once(&mut self, name: &str, case: impl Fn() + 'static) {
        self.cases.push(Case {
            name: name.to_owned(),
            run: Box::new(case),
            time_limit: self.time_limit,
        });
    }

    pub fn on_each_way(&mut self, name: &str, case: impl Fn(Way) + Copy + 'static) {
        for way in Way::ALL {
            self.once(&format!("{name}/{way:?}").to_lowercase(), move || case(way));
        }
    }

    pub fn on_each_route(&mut self, name: &str, case: impl Fn(Route) + Copy + 'static) {
        for route in Route::ALL {
            self.once(&format!("{name}/{route:?}").to_lowercase(), move || {
                route.select();
                case(route);
            });
        }
    }

    pub fn on_each_way_and_route(&mut self, name: &str, case: fn(Way, Route)) {
        for way in Way::ALL {
            self.on_each_route(&format!("{name}/{way:?}"), move |route| case(way, route));
        }
    }

    /// The program's `main`. Its arguments are `[--list] [WORD...]`; words choose the cases whose name holds one.
    pub fn run(mut self, arguments: Vec<String>) -> ExitCode {
        let (options, words): (Vec<_>, Vec<_>) = arguments
            .into_iter()
            .partition(|word| word.starts_with('-'));
        self.cases
            .retain(|case| words.is_empty() || words.iter().any(|word| case.name.contains(word)));
        if options == ["--list"] {
            self.cases.iter().for_each(|case| println!("{}", case.name));
            return ExitCode::SUCCESS;
        }
        if !options.is_empty() || self.cases.is_empty() {
            eprintln!("give words that choose the cases to run; --list shows their names");
            return ExitCode::FAILURE;
        }

        stream::prepare();
        let parameters = Parameters::save();
        let mut status = ExitCode::SUCCESS;
        for case in &self.cases {
            match case.check() {
                Ok(()) => println!("test {} ... ok", case.name),
                Err(reason) => {
                    println!("# {reason}\ntest {} ... FAILED", case.name);
                    status = ExitCode::FAILURE;
                }
            }
            parameters.restore();
        }
        status
    }
}

impl Case {
    fn check(&self) -> Result<(), &'static str> {
        let (users, pins) = (module::users(), system::pinned_pages());
        let process = Process::start(&[], || {
            setpgid(Pid::from_raw(0), Pid::from_raw(0)).unwrap();
            system::enter_private_mounts();
            (self.run)();
        });
        let group = process.id();
        let ended = process.ends_within(system::scaled(self.time_limit));
        // This fails if the case left nothing behind.
        let _ = killpg(group, Signal::SIGKILL);

        let settling = system::scaled(Duration::from_secs(5));
        let released = holds_within(settling, || module::users() <= users);
        let unpinned = holds_within(settling, || system::pinned_pages() <= pins);
        if !ended {
            Err("the case ran out of time")
        } else if !process.succeeds() {
            Err("the case failed")
        } else if !released {
            Err("the case's processes are gone or killed, yet the module is still in use")
        } else if !unpinned {
            Err("pages were left pinned")
        } else {
            Ok(())
        }
    }
}
