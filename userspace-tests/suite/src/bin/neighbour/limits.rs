// SPDX-License-Identifier: GPL-2.0

//! The bounds suit the machine. `host-tests/targets` also runs these in a guest of 1 GiB.

use suite::prelude::*;

use crate::kind::on_both;

const GIB: usize = 1 << 30;

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        the_default_bounds_follow_the_ram,
        one_user_gets_at_most_a_quarter_of_the_ram,
        a_capacity_of_two_gibibytes_is_refused_as_on_linux,
    );
}

fn ram() -> usize {
    system::statistic(&fs::read_to_string("/proc/meminfo").unwrap(), "MemTotal:") * 1024
}

fn the_default_bounds_follow_the_ram() {
    let load = |arguments: &str| {
        module::unload_when_free();
        module::load(arguments).unwrap();
        ["max_user_size", "max_user_pinned"].map(|name| module::get(name).parse::<usize>().unwrap())
    };
    let (seen, expected) = (load(""), [GIB.min(ram() / 4), (64 * MIB).min(ram() / 16)]);
    let is_near = |index: usize| seen[index].abs_diff(expected[index]) < PAGE;
    assert!(is_near(0) && is_near(1), "{seen:?}, not {expected:?}");

    // A value given at load wins, even one that could be taken for "not given".
    for [size, pinned] in [[GIB, 64 * MIB], [0, 0], [8 * GIB, GIB]] {
        let arguments = format!("max_user_size={size} max_user_pinned={pinned}");
        assert_eq!(load(&arguments), [size, pinned]);
    }
    assert_eq!(load(&format!("max_user_pinned={PAGE}")), [seen[0], PAGE]);
}

/// Linux bounds a user by shrinking new pipes to two pages, which is not copied.
fn one_user_gets_at_most_a_quarter_of_the_ram() {
    /// All of them, in a guest of 1 GiB.
    const FILLED: usize = GIB / 4 / CAPACITY;
    require(
        "a kernel that makes 10,000 pipes in seconds",
        !system::has_fault_injection(),
    );
    let share = GIB.min(ram() / 4);
    system::allow_open_files(2 * GIB / CAPACITY + 100);
    system::become_user(USER);
    let mut pipes = Vec::from_iter(std::iter::from_fn(|| pipe::pair().ok()));
    assert_eq!(pipe::pair().err(), Some(Errno::ENFILE));
    assert_eq!(pipes.len(), share / CAPACITY);
    assert!(pipes.iter().all(|(end, _)| end.size() == Ok(CAPACITY)));

    let count = if ram() <= GIB { FILLED } else { 100 };
    for (_, writer) in pipes.iter_mut().rev().take(count) {
        writer.set_flags(OFlag::O_NONBLOCK);
        writer.put_whole(CAPACITY);
        assert_eq!(writer.put(1), Err(Errno::EAGAIN));
    }
}

fn a_capacity_of_two_gibibytes_is_refused_as_on_linux() {
    require(
        "pages so small that Linux cannot list 2 GiB of them",
        PAGE == 4096,
    );
    let [linux, ours] = on_both(|kind| {
        let (mut reader, mut writer) = kind.open();
        writer.put_whole(PAGE);
        let results = [2 * GIB, GIB + 1].map(|size| kind.resize(&writer, size));
        writer.set_flags(OFlag::O_NONBLOCK);
        let (size, room) = (kind.size(&writer), writer.put(LARGE).unwrap());
        reader.get_exactly(PAGE + room);
        (results, size, room)
    });
    assert_eq!(ours, linux);
}
