// SPDX-License-Identifier: GPL-2.0

//! An open of a FIFO that has entered Linux's `fifo_open`, and is asleep in `alloc_pipe_info` while the hooks go in.
//!
//! `memory.high` can hold it there. The kernel throttles a task inside a system call once that call has twice charged
//! a batch of pages over the limit. An open in a new cgroup charges one batch for its `struct file`. A FUSE mount
//! in its path then holds it while it is moved to a second cgroup, where the pipe needs another.
//!
//! That sleep lasts two seconds, which may be less than the hooks take. So the task is given `SCHED_DEADLINE`: one
//! that wakes after its deadline, which is shorter than its period, does not run until the next period.

use suite::{
    prelude::*,
    takeover::{self, Maker, maker},
};

use crate::fifos::new_fifo;

pub fn add(suite: &mut Suite) {
    cases!(suite.once: a_fifo_has_one_pipe_though_an_open_sleeps_while_the_hooks_go_in);
}

/// A FUSE mount on `/mnt`. A path through it waits for the root's attributes.
struct Gate(OwnedFd);

impl Gate {
    fn mount() -> Self {
        let gate = Self(pipe::open("/dev/fuse", OFlag::O_RDWR).unwrap());
        let fd = gate.0.as_raw_fd();
        let options = format!("fd={fd},rootmode=40755,user_id=0,group_id=0,default_permissions");
        system::mount_new("fuse", "/mnt", &options).unwrap();
        // The start of `struct fuse_init_out`: the protocol's version.
        gate.reply(gate.next_request(), &[7, 31]);
        gate
    }

    /// Waits for one, and gives its number.
    fn next_request(&self) -> [u8; 8] {
        let mut request = vec![0; MIB];
        read(&self.0, &mut request).unwrap();
        request[8..16].try_into().unwrap()
    }

    fn describe_root(&self, request: [u8; 8]) {
        // `struct fuse_attr_out`, of which only the mode matters.
        let mut fields = [0; 26];
        fields[19] = libc::S_IFDIR | 0o755;
        self.reply(request, &fields);
    }

    fn reply(&self, request: [u8; 8], fields: &[u32]) {
        let length = 16 + size_of_val(fields) as u32;
        let mut message = [&length.to_ne_bytes()[..], &[0; 4], &request[..]].concat();
        message.extend(fields.iter().flat_map(|field| field.to_ne_bytes()));
        write(&self.0, &message).unwrap();
    }
}

/// A cgroup in which any memory is over `memory.high`.
fn throttling_cgroup(name: &str) -> String {
    let path = format!("/sys/fs/cgroup/{name}-{}", std::process::id());
    fs::write("/sys/fs/cgroup/cgroup.subtree_control", "+memory").unwrap();
    fs::create_dir(&path).unwrap();
    fs::write(format!("{path}/memory.high"), "0").unwrap();
    path
}

const DEADLINE: Duration = Duration::from_millis(100);

fn schedule(process: &Process, policy: i32, period: Duration) {
    const LIMIT: &str = "/proc/sys/kernel/sched_deadline_period_max_us";
    fs::write(LIMIT, u32::MAX.to_string()).unwrap();
    let [deadline, period] = [DEADLINE, period].map(|time| time.as_nanos() as u64);
    // `struct sched_attr`, in its first version of 48 bytes.
    let attributes = [
        48 | ((policy as u64) << 32),
        0,
        0,
        deadline / 2,
        deadline,
        period,
    ];
    let id = process.id().as_raw();
    // SAFETY: The call only reads the attributes.
    Errno::result(unsafe { libc::syscall(libc::SYS_sched_setattr, id, &attributes, 0) }).unwrap();
}

fn a_fifo_has_one_pipe_though_an_open_sleeps_while_the_hooks_go_in() {
    let (gate, path, spare) = (Gate::mount(), new_fifo(), new_fifo());
    let through_gate = format!("/mnt/..{path}");
    let cgroups = ["file", "pipe"].map(throttling_cgroup);
    // The first switch after a load waits for an RCU-tasks grace period, which a held task would never let end.
    module::set("takeover", "all");
    takeover::end();

    let opener = Process::start(&[], || {
        let members = |cgroup: &str| File::create(format!("{cgroup}/cgroup.procs")).unwrap();
        // The first round takes the page faults, which would use up the first batch.
        let rounds = [
            (members("/sys/fs/cgroup"), &spare),
            (members(&cgroups[0]), &through_gate),
        ];
        let ends = rounds.each_ref().map(|(members, path)| {
            write(members, b"0").unwrap();
            pipe::open(path, OFlag::O_RDWR).unwrap()
        });
        assert_eq!(read(&ends[1], &mut [0; 2]), Ok(1));
    });
    let request = gate.next_request();
    fs::write(
        format!("{}/cgroup.procs", cgroups[1]),
        opener.id().to_string(),
    )
    .unwrap();
    schedule(&opener, libc::SCHED_DEADLINE, DEADLINE);
    gate.describe_root(request);
    let is_held = || {
        let stack = fs::read_to_string(format!("/proc/{}/stack", opener.id())).unwrap();
        stack.contains("over_high") && stack.contains("fifo_open")
    };
    wait_until("the open is throttled", is_held);
    schedule(
        &opener,
        libc::SCHED_DEADLINE,
        system::scaled(Duration::from_secs(60)),
    );

    module::set("takeover", "all");
    let end = pipe::open(&path, OFlag::O_RDWR).unwrap();
    let was_held = is_held();
    for cgroup in &cgroups {
        fs::write(format!("{cgroup}/memory.high"), "max").unwrap();
    }
    schedule(&opener, libc::SCHED_OTHER, DEADLINE);
    assert_eq!((was_held, maker(&end)), (true, Maker::Linux));
    assert_eq!(write(&end, b"x"), Ok(1));
    opener.finish();
    cgroups.iter().try_for_each(fs::remove_dir).unwrap();
}
