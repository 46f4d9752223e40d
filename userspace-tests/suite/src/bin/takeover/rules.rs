// SPDX-License-Identifier: GPL-2.0

//! The `cgroups` parameter.

use std::collections::BTreeMap;

use abi::{BSDPIPE_PER_BULK as BULK, BSDPIPE_PER_LAUNCHED as LAUNCHED, BSDPIPE_PER_LINUX as LINUX};
use nix::sched::{CloneFlags, unshare};
use suite::{
    prelude::*,
    takeover::{Maker, maker, marked, system_pipe},
};

use crate::fifos::new_fifo;

pub fn add(suite: &mut Suite) {
    cases!(suite.once:
        a_mark_wins_over_a_rule_and_a_rule_over_the_mode,
        the_rule_of_the_nearest_ancestor_decides,
        a_rule_goes_by_the_hosts_root,
        rules_read_back_as_they_are_meant,
        bad_rules_change_nothing,
        rules_change_while_pipes_are_made,
    );
}

const ROOT: &str = "/sys/fs/cgroup";

/// Runs `work` in a cgroup that is made for it, and removed again.
fn in_cgroup(path: &str, work: impl FnOnce()) {
    let folder = std::path::PathBuf::from(format!("{ROOT}{path}"));
    fs::create_dir_all(&folder).unwrap();
    let child = Process::start(&[], || {
        fs::write(folder.join("cgroup.procs"), "0").unwrap();
        work();
    });
    let has_passed = child.succeeds();
    let made = folder.ancestors().take(path.matches('/').count());
    made.for_each(|folder| fs::remove_dir(folder).unwrap());
    assert!(has_passed, "in {path}");
}

/// The kind of this task's new pipes, which its new FIFOs must have too.
fn kind() -> &'static str {
    let fifo = pipe::open_ends(&new_fifo()).unwrap();
    let [pipe, fifo] = [system_pipe(), fifo].map(|(mut reader, mut writer)| {
        writer.put_whole(100);
        reader.get_exactly(100);
        match maker(&reader) {
            Maker::Linux => "linux",
            _ if counters(&reader).capacity == MIB => "bulk",
            _ => "default",
        }
    });
    assert_eq!(pipe, fifo);
    pipe
}

fn a_mark_wins_over_a_rule_and_a_rule_over_the_mode() {
    in_cgroup("/job", || {
        for (mode, by_mode) in [("launched", "linux"), ("all", "default"), ("off", "linux")] {
            module::set("takeover", mode);
            for rule in [None, Some("linux"), Some("default"), Some("bulk")] {
                let text = rule.map_or("/other=bulk".into(), |kind| format!("/job={kind}"));
                module::set("cgroups", text);
                let expected = match mode {
                    "off" => ["linux"; 4],
                    _ => [rule.unwrap_or(by_mode), "linux", "default", "bulk"],
                };
                let seen = [0, LINUX, LAUNCHED, LAUNCHED | BULK].map(|marks| marked(marks, kind));
                assert_eq!(seen, expected, "{mode}, {rule:?}");
            }
        }
    });
}

/// Some names begin with others, and go on with a byte that sorts before a slash, or after it.
fn the_rule_of_the_nearest_ancestor_decides() {
    const NAMES: [&str; 5] = ["a", "a.b", "a=b", "ab", "b c"];
    let mut random = fastrand::Rng::with_seed(1);
    let path = |random: &mut fastrand::Rng, least| -> String {
        let names = (0..random.usize(least..4)).map(|_| random.choice(NAMES).unwrap());
        names.flat_map(|name| ["/", name]).collect()
    };
    module::set("takeover", "launched");
    for _ in 0..12 {
        let rules = Vec::from_iter((0..random.usize(1..=64)).map(|_| {
            let kind = random.choice(["linux", "default", "bulk"]).unwrap();
            (path(&mut random, 0), kind)
        }));
        let text = rules.iter().map(|(path, kind)| format!("{path}/={kind},"));
        module::set("cgroups", String::from_iter(text));
        let rules = BTreeMap::from_iter(rules);
        for _ in 0..4 {
            let cgroup = path(&mut random, 1);
            let covers = |rule: &String| format!("{cgroup}/").starts_with(&format!("{rule}/"));
            let nearest = rules.iter().rfind(|(rule, _)| covers(rule));
            let expected = nearest.map_or("linux", |(_, kind)| kind);
            in_cgroup(&cgroup, || assert_eq!(kind(), expected, "{rules:?}"));
        }
    }
}

fn a_rule_goes_by_the_hosts_root() {
    module::set("takeover", "launched");
    module::set("cgroups", "/=default,/container=bulk");
    in_cgroup("/container", || {
        unshare(CloneFlags::CLONE_NEWCGROUP).unwrap();
        assert_eq!(fs::read_to_string("/proc/self/cgroup").unwrap(), "0::/\n");
        assert_eq!(kind(), "bulk");
    });
}

fn rules_read_back_as_they_are_meant() {
    let longest = format!("/{}=bulk", "x".repeat(4000 - "/=bulk".len()));
    for (typed, meant) in [
        ("/z/y=bulk,/a=linux", "/z/y=bulk,/a=linux"),
        (" //a//b/ = Bulk , /=DEFAULT,\r", "/a/b=bulk,/=default"),
        ("/a=bulk,/b=linux,/a/=default", "/b=linux,/a=default"),
        (r"/é/a\x2db.service=bulk", r"/é/a\x2db.service=bulk"),
        (&longest, &longest),
        ("", ""),
    ] {
        module::set("cgroups", typed);
        assert_eq!(module::get("cgroups"), meant);
    }
}

fn bad_rules_change_nothing() {
    module::set("cgroups", "/kept=bulk");
    let too_many = String::from_iter((0..65).map(|number| format!("/{number}=bulk,")));
    let too_long = format!("/{}=bulk", "x".repeat(4001 - "/=bulk".len()));
    let cut_by_sysfs = format!("/a=bulk{},/b=bulk", " ".repeat(PAGE));
    let bad = [
        "a=bulk",
        "/a",
        "/a=",
        "=bulk",
        "/a=bulk,/b=none",
        "/a/../b=bulk",
        "/a\n/b=bulk",
    ];
    for text in bad
        .into_iter()
        .chain([&*too_many, &too_long, &cut_by_sysfs])
    {
        assert_eq!(
            module::try_set("cgroups", text),
            Err(Errno::EINVAL),
            "{text}"
        );
        assert_eq!(module::get("cgroups"), "/kept=bulk");
    }
}

/// A task sees the old rules or the new, and never none. The debug kernel also sees a use after free.
fn rules_change_while_pipes_are_made() {
    module::set("takeover", "launched");
    module::set("cgroups", "/=default");
    let changes = Call::start(|| {
        let texts = ["/=bulk", "/a=linux,/=default"].into_iter().cycle();
        texts.take(20).for_each(|text| module::set("cgroups", text));
    });
    let mut is_done = false;
    while !is_done {
        is_done = changes.is_done();
        assert_eq!(maker(system_pipe().0), Maker::Takeover);
    }
    changes.finish();
}
