// SPDX-License-Identifier: GPL-2.0

//! `/proc/bsdpipe`.

use suite::{
    prelude::*,
    takeover::{self, Maker, maker, system_pipe},
};

pub fn add(suite: &mut Suite) {
    cases!(suite.on_each_route: the_totals_have_a_pipe_while_it_is_open_and_afterwards);
    cases!(suite.once:
        the_totals_follow_many_pipes,
        the_totals_have_spliced_bytes,
        each_fall_back_is_counted_and_the_first_is_logged,
        only_root_may_read_the_totals,
        the_module_tells_its_version,
    );
}

/// How much each of these totals has grown since this call.
fn growth<const N: usize>(names: [&str; N]) -> impl Fn() -> [usize; N] {
    let before = module::totals();
    move || {
        let now = module::totals();
        names.map(|name| now(name) - before(name))
    }
}

fn the_totals_have_a_pipe_while_it_is_open_and_afterwards(route: Route) {
    let grown = growth([
        "pipes_made",
        "pipes_open",
        "ring_bytes",
        "direct_bytes",
        "sleeps",
    ]);
    let (mut reader, mut writer) = Way::Pair.open();
    let write = writer.start_put(LARGE).asleep();
    reader.get_exactly(LARGE);
    assert_eq!(write.finish(), Ok(LARGE));
    route.prove(&reader, LARGE);
    let seen = counters(&reader);
    assert!(seen.sleeps > 0);
    assert_eq!(
        grown(),
        [1, 1, seen.ring_bytes, seen.direct_bytes, seen.sleeps]
    );
    drop((reader, writer));
    assert_eq!(
        grown(),
        [1, 0, seen.ring_bytes, seen.direct_bytes, seen.sleeps]
    );
}

fn the_totals_follow_many_pipes() {
    const PIPES: usize = 1500;
    system::allow_open_files(2 * PIPES + 100);
    let grown = growth(["pipes_made", "pipes_open", "memory_bytes", "ring_bytes"]);
    let mut pipes = Vec::from_iter((0..PIPES).map(|_| Way::Pair.open()));
    pipes.iter_mut().for_each(|ends| ends.1.put_whole(PAGE + 1));
    assert_eq!(grown(), [PIPES, PIPES, 2 * PAGE * PIPES, 0]);
    fastrand::Rng::with_seed(1).shuffle(&mut pipes);
    pipes.iter_mut().for_each(|ends| ends.0.get_exactly(1));
    pipes.truncate(10);
    assert_eq!(grown(), [PIPES, 10, 2 * PAGE * 10, PIPES]);
    drop(pipes);
    assert_eq!(grown(), [PIPES, 0, 0, PIPES]);
}

fn the_totals_have_spliced_bytes() {
    module::set("splice", "refer");
    let grown = growth(["zero_copy_in_bytes", "zero_copy_out_bytes"]);
    let (reader, writer) = Way::Pair.open();
    let null = pipe::open("/dev/null", OFlag::O_WRONLY).unwrap();
    assert_eq!(
        suite::splice::vmsplice_from(stream::at(0, 300), &writer),
        Ok(300)
    );
    assert_eq!(suite::splice::splice(&reader, null, 200), Ok(200));
    assert_eq!(grown(), [300, 200]);
}

fn each_fall_back_is_counted_and_the_first_is_logged() {
    module::unload_when_free();
    module::load("").unwrap();
    let logged = || {
        system::shell("dmesg", 0)
            .matches("in /proc/bsdpipe counts")
            .count()
    };
    let (logged_before, path) = (logged(), format!("/tmp/fall-back-{}", std::process::id()));
    pipe::make_fifo(&path).unwrap();
    let _opened_as_linuxs = pipe::open(&path, OFlag::O_RDWR).unwrap();
    assert_eq!(module::totals()("hooked"), 0);
    module::set("takeover", "launched");
    module::set("max_user_size", 0);
    let child = Process::start(&[], || {
        takeover::marked(abi::BSDPIPE_PER_LAUNCHED, || {
            let fifo = pipe::open(&path, OFlag::O_RDWR).unwrap();
            assert_eq!(maker(fifo), Maker::Linux);
            (0..2).for_each(|_| drop(nix::unistd::pipe2(OFlag::O_EXCL)));
            system::become_user(USER);
            (0..3).for_each(|_| assert_eq!(maker(system_pipe().0), Maker::Linux));
        });
        // This one was never meant to be a bsdpipe.
        system_pipe();
    });
    child.finish();
    let names = ["fifo_open", "notification", "limit", "memory"];
    let counts = names.map(|cause| module::totals()(&format!("fallbacks_{cause}")));
    assert_eq!((counts, module::totals()("hooked")), ([1, 2, 3, 0], 1));
    assert_eq!(logged() - logged_before, 3);
    fs::remove_file(path).unwrap();
}

fn only_root_may_read_the_totals() {
    system::become_user(USER);
    assert_eq!(
        fs::read("/proc/bsdpipe").map_err(system::errno),
        Err(Errno::EACCES)
    );
}

fn the_module_tells_its_version() {
    let version = fs::read_to_string("/sys/module/bsdpipe/version").unwrap();
    assert_eq!(
        system::shell("bsdpipe --version", 0).trim(),
        format!("bsdpipe {version}").trim()
    );
}
