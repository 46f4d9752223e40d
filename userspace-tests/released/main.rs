// SPDX-License-Identifier: GPL-2.0

//! Frozen clients of release 0.1.0. If one stops compiling or passing, fix the product and not the client.

use std::{
    env,
    fmt::Debug,
    fs, io,
    io::prelude::*,
    os::fd::*,
    process::{self, ExitCode, Stdio},
};

use bsdpipe::{Counters, PipeOptions, PipeReader, PipeWriter, parameters::*};
use suite::{cases, harness::Suite, system::shell};

fn main() -> ExitCode {
    let mut suite = Suite::default();
    cases!(suite.once: sys_crate, module, commands, bench, make_targets);
    // These name sizes of the release's one architecture, where a page has 4 KiB.
    if suite::sizes::PAGE == 4096 {
        cases!(suite.once: header, library_crate);
    }
    suite.run()
}

#[track_caller]
fn assert_has_each(text: &str, words: &str, form: fn(&str) -> String) {
    for word in words.split_whitespace().map(form) {
        assert!(text.contains(&word), "no {word:?} in:\n{text}");
    }
}

fn header() {
    let client = env::current_exe()
        .unwrap()
        .with_file_name("../programs/released-header");
    shell(&format!("{client:?}"), 0);
}

#[rustfmt::skip]
fn sys_crate() {
    use abi::*;
    let _ = bsdpipe_pair { fds: 0u64, flags: 0u32, ..Default::default() };
    let _ = bsdpipe_vmsplice { iov: 0u64, count: 0u64, flags: 0u32, ..Default::default() };
    let _ = bsdpipe_splice { fd_in: 0i32, fd_out: 0i32, off_in: 0u64, off_out: 0u64, len: 0u64, flags: 0u32, ..Default::default() };
    assert_eq!([BSDPIPE_PAIR, BSDPIPE_GET_SIZE, BSDPIPE_SET_SIZE], [0x4020_bd00u32, 0xbd01, 0xbd02]);
    assert_eq!([BSDPIPE_VMSPLICE, BSDPIPE_SPLICE, BSDPIPE_TEE], [0x4020_bd03u32, 0x4030_bd04, 0x4030_bd05]);
    assert_eq!([BSDPIPE_IOCTL_TYPE, BSDPIPE_FS_MAGIC], [0xbdu32, 0x4253_4450]);
    assert_eq!(BSDPIPE_CONTROL_PATH, c"/dev/bsdpipe-control");
}

#[rustfmt::skip]
fn library_crate() -> io::Result<()> {
    fn is_an_end<T: AsFd + AsRawFd + IntoRawFd + From<OwnedFd> + Into<OwnedFd> + Into<Stdio> + Debug + Send + Sync>(_: T) {}
    bsdpipe::check_module()?;
    let (mut reader, mut writer): (PipeReader, PipeWriter) = bsdpipe::pipe()?;
    assert_eq!([reader.set_capacity(1)?, writer.set_capacity(1)?, reader.capacity()?, writer.capacity()?], [4096usize; 4]);
    assert_eq!(writer.write(b"a")? + (&writer.try_clone()?).write(b"bc")?, 3);
    assert_eq!(reader.read(&mut [0])? + (&reader.try_clone()?).read(&mut [0])?, 2);
    let own = Counters::of_process(process::id(), reader.as_raw_fd())?;
    for seen in [own, Counters::of(&reader)?, reader.counters()?, writer.counters()?] {
        assert_eq!([seen.delivered_bytes(), seen.ring_bytes, seen.queued, seen.readers, seen.writers], [2u64, 2, 1, 1, 1]);
    }
    let _: [u64; 6] = [own.id, own.direct_bytes, own.capacity, own.ring_size, own.lent, own.loans];
    let _: [u64; 5] = [own.recalls, own.spins, own.sleeps, own.readers_waiting, own.writers_waiting];
    let _: [u64; 3] = [own.read_wait_ms, own.write_wait_ms, own.idle_ms];
    assert_eq!(Counters::parse("bsdpipe_id:\t0\n"), Some(Counters::default()));
    is_an_end(writer);
    is_an_end(PipeOptions::new().nonblocking(true).packets(true).create()?.0);

    for number in [MINDIRECT, SPIN_NS, LOAN_MS, MAX_SIZE, MAX_USER_SIZE, MAX_USER_PINNED] {
        Parameter::<u64>::set(&number, number.get()?)?;
    }
    assert_eq!((NODES.name(), NODES.get()?), ("nodes", 4));
    [Direct::Always, Direct::Adaptive].into_iter().try_for_each(|value| DIRECT.set(value.to_string().parse()?))?;
    [Timestamps::Off, Timestamps::Precise, Timestamps::Tick].into_iter().try_for_each(|value| TIMESTAMPS.set(value))
}

fn module() {
    let script = "cd /sys/module/bsdpipe/parameters
        for setting in mindirect=0 direct=always direct=adaptive timestamps=off timestamps=precise timestamps=tick \
            loan_ms=1 spin_ns=0 max_size=65536 max_user_size=1048576 max_user_pinned=0
        do echo ${setting#*=} >${setting%=*}; done
        grep -qx 4 nodes; mount -t bsdpipe none /mnt; mkfifo /mnt/fifo
        for pipe in /dev/bsdpipe0 /dev/bsdpipe3 /mnt/fifo; do exec <>$pipe; echo x >$pipe; read -r line; done
        cat /proc/self/fdinfo/0";
    let keys =
        "id ring_bytes direct_bytes queued capacity ring_size lent loans recalls spins sleeps
        readers writers readers_waiting writers_waiting read_wait_ms write_wait_ms idle_ms";
    assert_has_each(&shell(script, 0), keys, |key| format!("\nbsdpipe_{key}:\t"));
}

fn commands() {
    let script = "bsdpipe --version; bsdpipe doctor; test -f $(bsdpipe library)
        bsdpipe run -- sh -c 'echo | grep bsdpipe_id /proc/self/fdinfo/0'
        mount -t tmpfs none /mnt; bsdpipe manuals /mnt; test -f /mnt/man/man1/bsdpipe.1
        bsdpipe top --once --interval 0.1; bsdpipe top --json --interval 0.1";
    let _shown = bsdpipe::pipe().unwrap();
    let keys = "seconds pipelines slowest stages pid name command pipes id writers readers has_writer has_reader
        bytes_per_second queued capacity fill direct_share writer_wait_share reader_wait_share idle_seconds";
    assert_has_each(&shell(script, 0), keys, |key| format!("{key:?}:"));
    shell("bsdpipe run /no/such/program", 127);
}

fn bench() {
    // What comes before `--help` is parsed, and not run.
    shell("bsdpipe bench --work no-such-work --help", 2);
    let script = "mount -t tmpfs none /mnt; cd /mnt
        bsdpipe bench -w stream -s 4K -p one -f -r 1 -t 1ms --peers pipe -o . -d
        bsdpipe bench show . --charts . --markdown --detail; bsdpipe bench compare . results.json --markdown -d
        bsdpipe bench --work computing,round-trip,short-reads,long-reads,epoll,many-writers,crowd,sendfile,splice \
            --work relay,trickle,call,memory,memcpy,null-call,cat,tar,ffmpeg,text,make,loop,pv --size 1,1M \
            --placement two,unpinned --floors --peers pipe-1m,fifo,socket,vmsplice --all-peers --way pair,fifo,device \
            --rounds 6 --time 2s --cpus 0,1 --output . --markdown --detail --help
        for name in timestamps sockets fifo small-copy call-cost
        do bsdpipe bench experiment $name --quick --cpus 0,1 --output . --markdown --detail --help; done";
    shell(script, 0);
    let keys = "format version release started machine emulated environment kernel cpu cpu_count pinned_cpus settings
        parameters notes cells work size placement unit floor round_ms series peer role metrics rate cpu_ns";
    let results = fs::read_to_string("/mnt/results.json").unwrap();
    assert_has_each(&results, keys, |key| format!("{key:?}:"));
}

fn make_targets() {
    let targets = "module run test test-debug soak vm bench experiments doc lint format rust-analyzer userspace
        install uninstall deb test-install clean help";
    assert_has_each(&shell("make -C /src help", 0), targets, |name| {
        format!("make {name} ")
    });
}
