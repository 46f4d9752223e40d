// SPDX-License-Identifier: GPL-2.0

//! Changes of every parameter but `takeover`, and looks at the totals.

use fastrand::Rng;
use suite::prelude::*;

use crate::{shared::Count, state::State};

/// The default is first.
pub const SPLICE: [Splice; 3] = [Splice::Auto, Splice::Copy, Splice::Refer];

/// Values of `cgroups`, and whether they give the workers bsdpipes whatever the mode. The default is first.
pub const RULES: [(&str, bool); 4] = [
    ("", false),
    ("/elsewhere=bulk", false),
    ("/=bulk", true),
    ("/elsewhere=linux,/=default", true),
];

pub fn run(state: &State, mut random: Rng, pulse: &Count) {
    state.splice.change(0, || module::set("splice", SPLICE[0]));
    let mut last = [0; 4];
    while state.goes_on() {
        change_one(state, &mut random);
        let now =
            ["pipes_made", "ring_bytes", "direct_bytes", "wakeups_saved"].map(module::totals());
        let has_fallen = now.iter().zip(last).any(|(&now, last)| now < last);
        assert!(!has_fallen, "the totals went from {last:?} to {now:?}");
        last = now;
        thread::sleep(Duration::from_millis(random.u64(0..200)));
        pulse.add(1);
    }
}

fn change_one(state: &State, random: &mut Rng) {
    let words: [(&str, &[&str]); 2] = [
        ("direct", &["adaptive", "always", "always"]),
        ("timestamps", &["tick", "precise", "off"]),
    ];
    let numbers: [(&str, &[usize]); 6] = [
        ("mindirect", &[0, PAGE, 2 * PAGE, 2 * PAGE, CAPACITY]),
        ("batch_us", &[0, 100, 1000, 1000, 100_000]),
        ("spin_ns", &[0, 1000, 50_000, 1_000_000]),
        ("loan_ms", &[1, 10, 100, 1000]),
        ("max_size", &[CAPACITY, MIB]),
        ("max_user_pinned", &[0, MIB, 64 * MIB, 64 * MIB]),
    ];
    match random.u8(0..10) {
        0..2 => {
            let index = random.usize(..SPLICE.len());
            let set = || module::set("splice", SPLICE[index]);
            state.splice.change(index, set);
        }
        2..4 => {
            let (name, values) = random.choice(words).unwrap();
            module::set(name, random.choice(values).unwrap());
        }
        4 => {
            let index = random.usize(..RULES.len());
            let set = || module::set("cgroups", RULES[index].0);
            state.rules.change(index, set);
        }
        _ => {
            let (name, values) = random.choice(numbers).unwrap();
            module::set(name, random.choice(values).unwrap());
        }
    }
}
