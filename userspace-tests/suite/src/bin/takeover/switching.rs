// SPDX-License-Identifier: GPL-2.0

//! Setting the mode, loading and unloading.

use std::ffi::CStr;

use suite::{
    prelude::*,
    takeover::{self, Maker, maker, system_pipe},
};

use crate::{calls::make_each_call, fifos::new_fifo};

/// Longer than the hooks stay when nothing needs them.
pub const LINGER: Duration = Duration::from_millis(500);

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        open_pipes_keep_their_calls_and_the_module,
        a_pipe_of_the_modules_keeps_the_calls_that_it_has_used,
        an_open_that_waits_for_linuxs_fifo_keeps_the_module_but_no_hook,
        the_mode_is_taken_at_load_and_each_change_is_logged,
        a_hook_that_cannot_be_had_refuses_the_setting,
    );
    suite.time_limit = Duration::from_secs(240);
    cases!(suite.once: the_mode_flips_during_traffic_and_reloads);
}

fn log_during(action: impl FnOnce()) -> String {
    system::shell("dmesg >/tmp/log-before", 0);
    action();
    system::shell("dmesg | grep -vxFf /tmp/log-before", 0)
}

fn open_pipes_keep_their_calls_and_the_module() {
    module::set("takeover", "all");
    let (hooks, (mut reader, mut writer)) = (takeover::hooks(), system_pipe());
    module::set("takeover", "off");
    thread::sleep(LINGER);
    assert_eq!(
        (takeover::hooks(), module::unload()),
        (hooks, Err(module::IN_USE))
    );
    make_each_call(&mut reader, &mut writer);
    drop((reader, writer));
    assert_eq!(module::unload(), Ok(()));
    assert_eq!(takeover::hooks(), 0);
}

fn a_pipe_of_the_modules_keeps_the_calls_that_it_has_used() {
    let ((mut reader, mut writer), _unused) = (Way::Pair.open(), Way::Pair.open());
    module::set("takeover", "all");
    make_each_call(&mut reader, &mut writer);
    module::set("takeover", "off");
    thread::sleep(LINGER);
    make_each_call(&mut reader, &mut writer);
    drop((reader, writer));
    takeover::end();
}

fn the_mode_is_taken_at_load_and_each_change_is_logged() {
    module::unload_when_free();
    assert_eq!(module::load("takeover=on"), Err(Errno::EINVAL));
    let log = log_during(|| {
        module::load("takeover=all").unwrap();
        assert_eq!(maker(system_pipe().0), Maker::Takeover);
        module::set("takeover", "launched");
        module::set("takeover", "launched");
        module::unload_when_free();
    });
    let lines = log
        .lines()
        .filter_map(|line| line.split_once("bsdpipe: ")?.1.split(' ').next());
    assert_eq!(
        Vec::from_iter(lines),
        ["hooked", "takeover=all", "takeover=launched", "unhooked"]
    );
}

/// Loads the module with another name for the last of the kernel's functions that has no prefix.
fn load_hooking(name: &str, arguments: &CStr) -> nix::Result<()> {
    const LAST: &[u8] = b"do_splice_direct\0";
    let mut image = fs::read(module::IMAGE).unwrap();
    let at = image.windows(LAST.len()).position(|bytes| bytes == LAST);
    let name = format!("{name:\0<width$}", width = LAST.len());
    image[at.unwrap()..][..LAST.len()].copy_from_slice(name.as_bytes());
    nix::kmod::init_module(&image, arguments)
}

/// One function is missing, as if it were inlined. The other is held already, as by a live patch.
fn a_hook_that_cannot_be_had_refuses_the_setting() {
    for (name, error) in [
        ("no_such_function", Errno::EINVAL),
        ("do_tee", Errno::EBUSY),
    ] {
        module::unload_when_free();
        let log = log_during(|| {
            assert_eq!(load_hooking(name, c"takeover=all"), Err(error));
            assert_eq!(module::traces(), [""; 0]);
            load_hooking(name, c"").unwrap();
            assert_eq!(module::try_set("takeover", "all"), Err(error));
        });
        let seen = (module::get("takeover"), takeover::hooks());
        assert_eq!(seen, ("off".into(), 0));
        assert_eq!(log.matches(&format!("cannot hook {name}")).count(), 2);
    }
    module::unload_when_free();
}

fn an_open_that_waits_for_linuxs_fifo_keeps_the_module_but_no_hook() {
    module::set("takeover", "launched");
    let path = new_fifo();
    let same = path.clone();
    let reader = Call::start(move || pipe::open(&same, OFlag::O_RDONLY)).asleep();
    takeover::end();
    assert_eq!(module::unload(), Err(module::IN_USE));
    let _writer = pipe::open(&path, OFlag::O_WRONLY).unwrap();
    let reader = reader.finish().unwrap();
    assert_eq!((maker(&reader), module::unload()), (Maker::Linux, Ok(())));
}

/// Every call works on whichever pipe comes, so no unload or switch may make one fail.
fn the_mode_flips_during_traffic_and_reloads() {
    const RELOADS: usize = 3;
    const FLIPS: usize = 1000;
    let (stop, made) = (
        AtomicBool::new(false),
        [(); 2].map(|()| AtomicUsize::new(0)),
    );
    let traffic = |open: &(dyn Fn() -> (Reader, Writer) + Sync)| {
        while !stop.load(Ordering::Relaxed) {
            let (mut reader, mut writer) = open();
            make_each_call(&mut reader, &mut writer);
            writer.put_whole(CAPACITY);
            reader.get_exactly(CAPACITY);
            made[usize::from(maker(reader) == Maker::Takeover)].fetch_add(1, Ordering::Relaxed);
            drop(writer);
            // For an unload to get in.
            thread::sleep(Duration::from_millis(5) * system::slowdown());
        }
    };
    let (fifo, mut random) = (new_fifo(), fastrand::Rng::with_seed(1));
    thread::scope(|scope| {
        scope.spawn(|| traffic(&system_pipe));
        scope.spawn(|| traffic(&|| pipe::open_ends(&fifo).unwrap()));
        for _ in 0..RELOADS {
            for flip in 0..FLIPS {
                module::set(
                    "takeover",
                    if flip % 2 == 0 {
                        "all"
                    } else {
                        ["off", "launched"][random.usize(..2)]
                    },
                );
                thread::sleep(Duration::from_micros(random.u64(..500)));
            }
            takeover::end();
            module::set("takeover", "all");
            module::unload_when_free();
            module::load("takeover=all").unwrap();
        }
        stop.store(true, Ordering::Relaxed);
    });
    println!("# Linux's pipes and ours: {made:?}");
    assert!(made.iter().all(|count| count.load(Ordering::Relaxed) > 0));
}
