// SPDX-License-Identifier: GPL-2.0

//! Parameters, device nodes, loading and unloading.

use std::{
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::Path,
};

use nix::mount::umount;
use suite::{
    module::Parameters,
    pipe::{CONTROL, open, open_ends},
    prelude::*,
};

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        parameters_have_their_defaults,
        parameters_take_good_values,
        parameters_refuse_bad_values,
        parameters_are_roots,
        parameters_are_taken_and_checked_at_load,
        max_size_binds_all_but_the_privileged,
        a_splice_into_the_largest_pipe_does_not_warn,
        the_devices_have_their_modes,
        each_device_is_one_pipe,
        nodes_sets_the_number_of_devices,
        unloading_waits_for_the_control_device,
        unloading_waits_for_a_mount,
        unloading_waits_for_a_path_descriptor_of_a_pair,
    );
    cases!(suite.on_each_way: unloading_waits_for_each_end);
}

fn device(number: usize) -> String {
    format!("/dev/bsdpipe{number}")
}

fn device_count() -> usize {
    (0..)
        .take_while(|&number| Path::new(&device(number)).exists())
        .count()
}

#[track_caller]
fn unload() {
    module::unload_when_free();
    assert_eq!(module::traces(), [""; 0]);
}

/// Those that follow the RAM are in `neighbour`.
fn parameters_have_their_defaults() {
    unload();
    module::load("").unwrap();
    assert_eq!(
        ["direct", "splice", "blksize", "timestamps"].map(module::get),
        ["adaptive", "auto", "auto", "tick"]
    );
    let numbers = [
        ("mindirect", 2 * PAGE),
        ("max_size", MIB),
        ("nodes", 4),
        ("loan_ms", 10),
        ("batch_us", 1000),
    ];
    for (name, value) in numbers {
        assert_eq!(module::get(name), value.to_string(), "{name}");
    }
    assert_ne!(module::get("spin_ns"), "0");
}

fn parameters_take_good_values() {
    let good: [(&str, &[&str]); 11] = [
        ("mindirect", &["0", "4097", "1048576"]),
        ("direct", &["always", "adaptive"]),
        ("splice", &["refer", "copy", "auto"]),
        ("timestamps", &["precise", "off", "tick"]),
        ("blksize", &["page", "large", "auto"]),
        ("batch_us", &["0", "1000000"]),
        ("spin_ns", &["0", "12345"]),
        ("max_size", &["4096", "16777216"]),
        ("loan_ms", &["1", "10000"]),
        ("max_user_size", &["65536", "2147483648"]),
        ("max_user_pinned", &["0", "1048576"]),
    ];
    for (name, values) in good {
        for value in values {
            module::set(name, value);
            assert_eq!(module::get(name), *value, "{name}");
        }
    }
}

fn parameters_refuse_bad_values() {
    let bad_for_all = [
        "",
        "-1",
        "1.5",
        "12x",
        "1 2",
        "nonsense",
        "99999999999999999999999",
    ];
    let bad_for_one = [
        ("direct", "alway"),
        ("direct", "alwayss"),
        ("direct", "tick"),
        ("splice", "ref"),
        ("splice", "always"),
        ("blksize", "65536"),
        ("timestamps", "always"),
        ("spin_ns", "10000000000"),
        ("batch_us", "1000001"),
        ("max_size", "0"),
        ("loan_ms", "0"),
        ("loan_ms", "10001"),
    ];
    let all = Parameters::WRITABLE
        .into_iter()
        .flat_map(|name| bad_for_all.map(|value| (name, value)));
    // That one stands for no rules.
    let all = all.filter(|&case| case != ("cgroups", ""));
    for (name, value) in all.chain(bad_for_one) {
        let before = module::get(name);
        assert_eq!(
            module::try_set(name, value),
            Err(Errno::EINVAL),
            "{name}={value}"
        );
        assert_eq!(module::get(name), before, "after {name}={value}");
    }
    module::set("direct", " Always ");
    assert_eq!(module::get("direct"), "always");
    assert_eq!(module::try_set("nodes", 2), Err(Errno::EACCES));
}

fn parameters_are_roots() {
    system::become_user(USER);
    for name in Parameters::WRITABLE {
        assert_eq!(
            module::try_set(name, module::get(name)),
            Err(Errno::EACCES),
            "{name}"
        );
    }
}

fn parameters_are_taken_and_checked_at_load() {
    unload();
    for bad in [
        "direct=never",
        "splice=move",
        "loan_ms=0",
        "cgroups=/a=bulk cgroups=a=bulk",
        "nodes=-1",
        "nodes=1000000",
    ] {
        assert_eq!(module::load(bad), Err(Errno::EINVAL), "{bad}");
        assert!(!module::is_loaded() && device_count() == 0);
    }
    module::load("mindirect=16384 direct=always splice=refer timestamps=off").unwrap();
    assert_eq!(
        ["mindirect", "direct", "splice", "timestamps"].map(module::get),
        ["16384", "always", "refer", "off"]
    );
}

fn max_size_binds_all_but_the_privileged() {
    module::set("max_size", 2 * CAPACITY);
    assert_eq!(Way::Pair.open().1.resize(MIB), Ok(MIB));
    system::become_user(USER);
    let (_, writer) = Way::Pair.open();
    assert_eq!(writer.resize(2 * CAPACITY + 1), Err(Errno::EPERM));
    assert_eq!(writer.resize(2 * CAPACITY), Ok(2 * CAPACITY));
}

/// The kernel lists the pages of such a read in one allocation, and warns if that is too large.
fn a_splice_into_the_largest_pipe_does_not_warn() {
    let (_reader, writer) = Way::Pair.open();
    assert_eq!(writer.resize(1024 * MIB), Ok(1024 * MIB));
    let zero = open("/dev/zero", OFlag::O_RDONLY).unwrap();
    assert_eq!(splice::splice(zero, &writer, 1024 * MIB), Ok(PAGE << 16));
}

fn the_devices_have_their_modes() {
    let numbered = (0..4).map(|number| (device(number), 0o600));
    for (path, mode) in numbered.chain([(CONTROL.to_owned(), 0o666)]) {
        let status = fs::metadata(&path).unwrap();
        assert!(status.file_type().is_char_device());
        assert_eq!((status.mode() & 0o7777, status.uid()), (mode, 0), "{path}");
    }
    system::become_user(USER);
    assert_eq!(open(&device(0), OFlag::O_RDWR).err(), Some(Errno::EACCES));
}

fn each_device_is_one_pipe() {
    let mut pipes: Vec<_> = (0..device_count())
        .map(|number| open_ends(&device(number)).unwrap())
        .collect();
    for (number, (_, writer)) in pipes.iter_mut().enumerate() {
        writer.put_whole(number + 1);
    }
    for number in 0..pipes.len() {
        let mut reader = Reader::new(open(&device(number), OFlag::O_RDONLY).unwrap());
        assert_eq!(reader.get(PAGE), Ok(number + 1));
        Route::Ring.prove(&reader, number + 1);
    }
}

fn nodes_sets_the_number_of_devices() {
    for count in [0, 1, 9] {
        unload();
        module::load(&format!("nodes={count}")).unwrap();
        assert_eq!(device_count(), count);
        each_device_is_one_pipe();
        Way::Pair.open();
    }
}

fn unloading_waits_for_each_end(way: Way) {
    for keep_reader in [true, false] {
        let (reader, mut writer) = way.open();
        writer.put_whole(100);
        let kept = if keep_reader {
            reader.duplicate()
        } else {
            writer.duplicate()
        };
        drop((reader, writer));
        if way == Way::Fifo {
            nix::mount::umount2(system::fifo_folder(), nix::mount::MntFlags::MNT_DETACH).unwrap();
        }
        assert_eq!(module::unload(), Err(module::IN_USE));
        drop(kept);
        unload();
        module::load("").unwrap();
    }
}

fn unloading_waits_for_the_control_device() {
    let control = open(CONTROL, OFlag::O_RDONLY).unwrap();
    assert_eq!(module::unload(), Err(module::IN_USE));
    drop(control);
    unload();
}

fn unloading_waits_for_a_mount() {
    drop(Way::Fifo.open());
    assert_eq!(module::unload(), Err(module::IN_USE));
    umount(system::fifo_folder()).unwrap();
    unload();
}

fn unloading_waits_for_a_path_descriptor_of_a_pair() {
    let path = Way::Pair.open().0.reopen(OFlag::O_PATH).unwrap();
    assert_eq!(module::unload(), Err(module::IN_USE));
    path.reopen(OFlag::O_RDWR).map(counters).unwrap();
    drop(path);
    unload();
}
