// SPDX-License-Identifier: GPL-2.0

//! The guest around the module: mounts, users, processors and the kernel's statistics.

use std::{env, fs, io, os::fd::AsRawFd, path::Path, process::Command, time::Duration};

use nix::{
    errno::Errno,
    mount::{MsFlags, mount},
    sched::{CloneFlags, CpuSet, sched_setaffinity, unshare},
    sys::{
        resource::{Resource, setrlimit},
        socket::{AddressFamily, SockFlag, SockType, socket},
        statfs::statfs,
    },
    unistd::{Gid, Pid, Uid, setgid, setuid},
};

/// Two users with no privilege.
pub const USER: u32 = 1001;
pub const OTHER_USER: u32 = 1002;

pub fn errno(error: io::Error) -> Errno {
    Errno::try_from(error).unwrap()
}

pub fn has_fault_injection() -> bool {
    Path::new("/proc/self/fail-nth").exists()
}

/// Whether the kernel is `PREEMPT_RT`, whose spinlocks are larger and sleep.
pub fn is_real_time() -> bool {
    let version = fs::read_to_string("/proc/sys/kernel/version").unwrap();
    version.contains("PREEMPT_RT")
}

/// Skips the case on a kernel that has no transparent huge pages, such as a real-time one.
pub fn require_huge_pages() {
    let settings = Path::new("/sys/kernel/mm/transparent_hugepage");
    crate::skip::require("CONFIG_TRANSPARENT_HUGEPAGE", settings.exists());
}

/// How many times slower than the stock kernel the runner says that this one is.
pub fn slowdown() -> u32 {
    let text = env::var("BSDPIPE_TEST_SLOWDOWN");
    text.ok().and_then(|text| text.parse().ok()).unwrap_or(1)
}

/// A time limit, made longer for a slow kernel.
pub fn scaled(limit: Duration) -> Duration {
    limit * slowdown()
}

/// Runs a program, checks its exit status, and gives its standard output followed by its standard error.
#[track_caller]
pub fn output_of(command: &mut Command, status: i32) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{command:?}: {text}");
    text
}

/// As [`output_of`], for a script that ends at its first failing command.
#[track_caller]
pub fn shell(script: &str, status: i32) -> String {
    output_of(Command::new("sh").args(["-ec", script]), status)
}

/// From now on this process's mounts are its own, and end with it.
pub fn enter_private_mounts() {
    unshare(CloneFlags::CLONE_NEWNS).unwrap();
    change_mount("/", MsFlags::MS_REC | MsFlags::MS_PRIVATE);
}

pub fn change_mount(folder: &str, flags: MsFlags) {
    mount(None::<&str>, folder, None::<&str>, flags, None::<&str>).unwrap();
}

/// Mounts a file system that needs no device.
pub fn mount_new(kind: &str, folder: &str, options: &str) -> nix::Result<()> {
    let flags = MsFlags::empty();
    mount(Some("none"), folder, Some(kind), flags, Some(options))
}

pub fn mount_fifos(folder: &str) -> nix::Result<()> {
    mount_new("bsdpipe", folder, "")
}

/// A mount of named FIFOs, made on first use.
pub fn fifo_folder() -> &'static str {
    const FOLDER: &str = "/mnt";
    if statfs(FOLDER).unwrap().filesystem_type().0 != abi::BSDPIPE_FS_MAGIC.into() {
        mount_fifos(FOLDER).unwrap();
    }
    FOLDER
}

/// Brings up the loopback interface.
pub fn prepare_tcp() {
    let (family, flags) = (AddressFamily::Inet, SockFlag::empty());
    let socket = socket(family, SockType::Stream, flags, None).unwrap();
    let mut request = libc::ifreq {
        ifr_name: [0; libc::IFNAMSIZ],
        ifr_ifru: libc::__c_anonymous_ifr_ifru {
            ifru_flags: libc::IFF_UP as _,
        },
    };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as _));
    // SAFETY: The call touches only the request.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS, &raw mut request) })
        .unwrap();
    // A packet that waits for its own CPU to free it would hold pages, which would pass for the module's leak.
    fs::write("/proc/sys/net/core/skb_defer_max", "0").unwrap();
}

/// Gives this thread a seccomp filter that fails one call with `EPERM`.
pub fn deny(call: libc::c_long) {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let rule = |code: u32, k: u32, jf: u8| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut rules = [
        rule(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        rule(BPF_JMP | BPF_JEQ, call as u32, 1),
        rule(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
        rule(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog {
        len: rules.len() as u16,
        filter: rules.as_mut_ptr(),
    };
    // SAFETY: The call only reads the program.
    Errno::result(unsafe {
        libc::prctl(
            libc::PR_SET_SECCOMP,
            libc::SECCOMP_MODE_FILTER,
            &raw const program,
        )
    })
    .unwrap();
}

/// Gives up root for a user and the group of the same number.
pub fn become_user(id: u32) {
    setgid(Gid::from_raw(id)).unwrap();
    setuid(Uid::from_raw(id)).unwrap();
    // The change of user has closed /proc/self to the process itself.
    nix::sys::prctl::set_dumpable(true).unwrap();
}

/// Keeps this thread, and those that it starts, on one processor.
pub fn run_on(cpu: usize) {
    let mut set = CpuSet::new();
    set.set(cpu).unwrap();
    sched_setaffinity(Pid::from_raw(0), &set).expect("this test needs two processors");
}

/// Gives this thread, and those that it starts, a `SCHED_*` policy.
pub fn schedule_as(policy: i32, priority: i32) {
    let parameter = libc::sched_param {
        sched_priority: priority,
    };
    // SAFETY: The call only reads the parameter.
    Errno::result(unsafe { libc::sched_setscheduler(0, policy, &parameter) }).unwrap();
}

pub fn allow_open_files(count: usize) {
    setrlimit(Resource::RLIMIT_NOFILE, count as u64, count as u64).unwrap();
}

/// The number that follows `key` in a file of one statistic a line.
pub fn statistic(text: &str, key: &str) -> usize {
    let mut lines = text.lines().map(str::split_whitespace);
    let words = lines.find_map(|mut words| (words.next() == Some(key)).then_some(words));
    let number = words.and_then(|mut words| words.next()?.parse().ok());
    number.unwrap_or_else(|| panic!("no number for {key:?} in:\n{text}"))
}

/// `/proc/vmstat` as it is now, as a function of a counter's name.
pub fn vmstat() -> impl Fn(&str) -> usize {
    // Each processor keeps its latest counts to itself until it is asked.
    fs::write("/proc/sys/vm/stat_refresh", "1").unwrap();
    let text = fs::read_to_string("/proc/vmstat").unwrap();
    move |key| statistic(&text, key)
}
