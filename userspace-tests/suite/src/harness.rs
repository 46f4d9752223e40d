// SPDX-License-Identifier: GPL-2.0

//! Runs each case in a process of its own, under a time limit and with the default parameters.
//!
//! A case also fails if it leaves the module in use or a page held. One that this kernel cannot run calls [`require`].

use std::{
    fmt::Debug,
    fs::File,
    io::{self, Seek, SeekFrom},
    os::fd::AsFd,
    process::{ExitCode, Termination},
    sync::LazyLock,
    time::Duration,
};

use anyhow::{bail, ensure};
use bsdpipe::parameters::Splice;
use clap::Parser;
use libtest_mimic::{Completion, Failed, Trial};
use nix::{
    fcntl::OFlag,
    sys::{
        signal::{Signal, killpg},
        wait::WaitStatus,
    },
    unistd::{Pid, dup2_stderr, dup2_stdout, setpgid},
};

pub use crate::skip::require;
use crate::{
    held::{Orphans, pinned_pages},
    memory::stream_file,
    module::{self, Parameters, Route},
    pipe::{End, Way},
    skip::SKIPPED,
    stream, system,
    task::{Process, holds_within, wait_limit},
};

/// What the cases print. It is held back, so that each verdict has a line to itself.
static OUTPUT: LazyLock<File> = LazyLock::new(|| stream_file(0));

/// Adds functions to a [`Suite`] under their own names: `cases!(suite.on_each_way: first, second)`.
#[macro_export]
macro_rules! cases {
    ($suite:ident.$add:ident: $($case:ident),+ $(,)?) => {
        $($suite.$add(concat!(module_path!(), "::", stringify!($case)), $case);)+
    };
}

/// libtest's options, with any number of filters.
#[derive(Parser)]
pub struct Arguments {
    #[command(flatten)]
    libtest: libtest_mimic::Arguments,
    /// A case runs if its name holds any of the filters
    more_filters: Vec<String>,
}

pub struct Suite {
    cases: Vec<Trial>,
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
    /// The case fails if it panics or returns an error.
    pub fn once<T: Termination>(&mut self, name: &str, case: impl Fn() -> T + Send + 'static) {
        let time_limit = self.time_limit;
        let case = move || assert!(case().report() == ExitCode::SUCCESS);
        self.cases.push(Trial::ignorable_test(name, move || {
            run_case(case, time_limit)
        }));
    }

    /// Adds a case named `name/value` for each value.
    pub fn on_each<T: Copy + Debug + Send + 'static>(
        &mut self,
        name: &str,
        values: &[T],
        case: impl Fn(T) + Copy + Send + 'static,
    ) {
        for &value in values {
            self.once(&format!("{name}/{value:?}").to_lowercase(), move || {
                case(value)
            });
        }
    }

    pub fn on_each_way(&mut self, name: &str, case: impl Fn(Way) + Copy + Send + 'static) {
        self.on_each(name, &Way::ALL, case);
    }

    pub fn on_each_route(&mut self, name: &str, case: impl Fn(Route) + Copy + Send + 'static) {
        self.on_each(name, &Route::ALL, move |route| {
            route.select();
            case(route);
        });
    }

    pub fn on_each_splice_mode(&mut self, name: &str, case: fn(Splice)) {
        self.on_each(name, &[Splice::Copy, Splice::Refer], move |mode| {
            module::set("splice", mode);
            case(mode);
        });
    }

    pub fn on_each_way_and_route(&mut self, name: &str, case: fn(Way, Route)) {
        for way in Way::ALL {
            self.on_each_route(&format!("{name}/{way:?}"), move |route| case(way, route));
        }
    }

    /// The program's `main`.
    pub fn run(self) -> ExitCode {
        self.run_with(Arguments::parse())
    }

    /// The same, for a program that has options of its own. It fails if no case is chosen.
    pub fn run_with(mut self, arguments: Arguments) -> ExitCode {
        let (mut options, mut words) = (arguments.libtest, arguments.more_filters);
        words.extend(options.filter.take());
        self.cases.retain(|case| {
            let name = case.name();
            let names_it = |word: &String| name == word || !options.exact && name.contains(word);
            (words.is_empty() || words.iter().any(names_it)) && !options.is_filtered_out(case)
        });
        if self.cases.is_empty() && !options.list {
            eprintln!("no case is chosen; --list shows their names");
            return ExitCode::FAILURE;
        }
        // The cases share the module, and are forked.
        options.test_threads = Some(1);
        let conclusion = libtest_mimic::run(&options, self.cases);
        print!("{}", take_output_from(0));
        conclusion.exit_code()
    }
}

fn take_output_from(offset: u64) -> String {
    let mut text = Vec::new();
    (&*OUTPUT).seek(SeekFrom::Start(offset)).unwrap();
    io::copy(&mut &*OUTPUT, &mut text).unwrap();
    OUTPUT.set_len(offset).unwrap();
    String::from_utf8_lossy(&text).into_owned()
}

fn run_case(case: impl Fn(), time_limit: Duration) -> Result<Completion, Failed> {
    static DEFAULTS: LazyLock<Parameters> = LazyLock::new(Parameters::save);
    LazyLock::force(&DEFAULTS);
    stream::prepare();
    OUTPUT.set_flags(OFlag::O_APPEND);
    let offset = OUTPUT.metadata()?.len();
    let verdict = match check(case, time_limit) {
        Ok(true) => Ok(Completion::Completed),
        Ok(false) => Ok(Completion::ignored_with(
            take_output_from(offset).lines().last().unwrap(),
        )),
        Err(reason) => {
            // A task that has hung in the module may block this too, which must not hide the report.
            Process::start(&[], || DEFAULTS.restore()).ends_within(wait_limit());
            return Err(format!("{}{reason}", take_output_from(offset)).into());
        }
    };
    DEFAULTS.restore();
    verdict
}

/// Gives `false` if the case was skipped.
fn check(case: impl Fn(), time_limit: Duration) -> anyhow::Result<bool> {
    let (users, pins, orphans) = (module::users(), pinned_pages(), Orphans::from_now());
    let process = Process::start(&[OUTPUT.as_fd()], || {
        dup2_stdout(&*OUTPUT).and(dup2_stderr(&*OUTPUT)).unwrap();
        setpgid(Pid::from_raw(0), Pid::from_raw(0)).unwrap();
        system::enter_private_mounts();
        case();
    });
    let ended = process.ends_within(system::scaled(time_limit));
    // This fails if the case left nothing behind.
    let _ = killpg(process.id(), Signal::SIGKILL);

    let settling = system::scaled(Duration::from_secs(5));
    let released = holds_within(settling, || module::users() <= users);
    let unheld = holds_within(settling, || pinned_pages() <= pins && orphans.count() == 0);
    ensure!(ended, "the case ran out of time");
    let has_run = match process.wait() {
        WaitStatus::Exited(_, 0) => true,
        WaitStatus::Exited(_, SKIPPED) => false,
        status => bail!("the case failed: {status:?}"),
    };
    ensure!(
        released,
        "the case's processes are gone or killed, yet the module is still in use"
    );
    ensure!(unheld, "pages were left pinned or referenced");
    Ok(has_run)
}
