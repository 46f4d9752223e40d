// SPDX-License-Identifier: GPL-2.0

//! Runs workers as separate processes, and times them.
//!
//! The parent steps a shared word through the phases: held, warming up, timed, stopped. A worker
//! looks at that word after each call, and reads its clocks only when the word has changed. So the
//! timed loop has no clock read, and CPU time is the scheduler's exact count.

use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, Result, bail, ensure};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::thread::{CpuSet, futex, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};

const MAX_WORKERS: usize = 32;
/// Workers that take longer than this over one step are taken to hang.
const PATIENCE: Duration = Duration::from_secs(60);

const HELD: u32 = 0;
const WARMING: u32 = 1;
const TIMED: u32 = 2;
const STOPPED: u32 = 3;

/// Every byte passes through one worker of each role that is present.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Role {
    Sender,
    Relay,
    Receiver,
}

type Job = Box<dyn FnOnce(&mut Meter) -> Result<()>>;

/// A process to be. Its job owns its descriptors, which every other process closes.
pub struct Worker {
    role: Role,
    cpus: CpuSet,
    job: Job,
}

impl Worker {
    pub fn new(
        role: Role,
        cpus: CpuSet,
        job: impl FnOnce(&mut Meter) -> Result<()> + 'static,
    ) -> Self {
        let job = Box::new(job);
        Self { role, cpus, job }
    }
}

/// How long single round trips took.
#[derive(Clone, Copy, Debug)]
pub struct Latency {
    /// Half took no longer.
    pub median_ns: u64,
    /// 99 in 100 took no longer.
    pub p99_ns: u64,
}

/// What a crew did.
pub struct Outcome {
    pub bytes_per_second: f64,
    pub cpu_ns_per_byte: f64,
    /// Bytes received in all, warm-up included.
    pub total_bytes: u64,
    pub latency: Option<Latency>,
}

/// One worker's figures, on cache lines of their own.
#[repr(align(128))]
struct Slot {
    ready: AtomicU32,
    timed_bytes: AtomicU64,
    total_bytes: AtomicU64,
    wall_ns: AtomicU64,
    cpu_ns: AtomicU64,
    median_ns: AtomicU64,
    p99_ns: AtomicU64,
}

struct Board {
    phase: AtomicU32,
    slots: [Slot; MAX_WORKERS],
}

/// A [`Board`] that forked processes share.
///
/// # Invariants
///
/// The pointer is to a mapping of its own, of the size of a `Board`.
struct SharedBoard(*mut Board);

impl SharedBoard {
    fn new() -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: The kernel chooses the address, so no other mapping is replaced.
        let mapping = unsafe {
            mmap_anonymous(
                ptr::null_mut(),
                size_of::<Board>(),
                access,
                MapFlags::SHARED,
            )
        };
        Ok(Self(mapping?.cast()))
    }

    fn get(&self) -> &Board {
        // SAFETY: By the invariant the memory is mapped and page-aligned. A `Board` holds only
        // atomic integers, so zeros are valid and other processes may change it.
        unsafe { &*self.0 }
    }
}

impl Drop for SharedBoard {
    fn drop(&mut self) {
        // SAFETY: By the invariant this is the whole mapping, and no borrow outlives `self`.
        let _ = unsafe { munmap(self.0.cast(), size_of::<Board>()) };
    }
}

/// A worker's view of the phases.
pub struct Meter<'a> {
    shared_phase: &'a AtomicU32,
    slot: &'a Slot,
    phase: u32,
    total_bytes: u64,
    timed_bytes: u64,
    /// The wall and CPU clocks when timing began.
    began: [u64; 2],
}

impl Meter<'_> {
    /// Waits until every worker has finished its set-up.
    pub fn start(&mut self) {
        self.slot.ready.store(1, Relaxed);
        while self.shared_phase.load(Relaxed) == HELD {
            // However the wait ends, the loop looks again.
            let _ = futex::wait(self.shared_phase, futex::Flags::empty(), HELD, None);
        }
    }

    /// Counts a finished call.
    #[inline]
    pub fn count(&mut self, bytes: usize) {
        self.total_bytes += bytes as u64;
        if self.is_timing() {
            self.timed_bytes += bytes as u64;
            self.slot.timed_bytes.store(self.timed_bytes, Relaxed);
        }
        let phase = self.shared_phase.load(Relaxed);
        if phase != self.phase {
            self.enter(phase);
        }
    }

    /// Whether a call begun now will be timed.
    pub fn is_timing(&self) -> bool {
        self.phase == TIMED
    }

    /// Whether a sender should go on. Receivers go on to the end of the stream.
    pub fn is_running(&self) -> bool {
        self.phase != STOPPED
    }

    pub fn report(&self, latency: Latency) {
        self.slot.median_ns.store(latency.median_ns, Relaxed);
        self.slot.p99_ns.store(latency.p99_ns, Relaxed);
    }

    #[cold]
    fn enter(&mut self, phase: u32) {
        let now = [ClockId::Monotonic, ClockId::ThreadCPUTime].map(|clock| {
            let time = clock_gettime(clock);
            time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
        });
        if self.is_timing() {
            self.slot.wall_ns.store(now[0] - self.began[0], Relaxed);
            self.slot.cpu_ns.store(now[1] - self.began[1], Relaxed);
        }
        self.slot.total_bytes.store(self.total_bytes, Relaxed);
        (self.phase, self.began) = (phase, now);
    }
}

/// Running workers. Dropping it kills those that are left.
pub struct Crew {
    board: SharedBoard,
    roles: Vec<Role>,
    running: Vec<Pid>,
}

impl Crew {
    /// Starts the workers, and lets them run untimed for a quarter of the `time` to come.
    pub fn warm_up(mut workers: Vec<Worker>, time: Duration) -> Result<Self> {
        ensure!(workers.len() <= MAX_WORKERS, "too many workers");
        let threads = fs::read_dir("/proc/self/task")?.count();
        ensure!(
            threads == 1,
            "workers can be forked only from a single thread"
        );
        let mut crew = Self {
            board: SharedBoard::new()?,
            roles: Vec::new(),
            running: Vec::new(),
        };
        let parent = process::getpid();
        while let Some(worker) = workers.pop() {
            // SAFETY: The process has one thread, so the child inherits no lock that is held.
            let pid = unsafe { libc::fork() };
            if pid < 0 {
                return Err(io::Error::last_os_error()).context("cannot start a worker");
            }
            let Some(pid) = Pid::from_raw(pid) else {
                drop(workers);
                crew.become_worker(worker, parent);
            };
            crew.running.push(pid);
            crew.roles.push(worker.role);
        }
        crew.wait_until(|crew| crew.slots().all(|(_, slot)| slot.ready.load(Relaxed) != 0))?;
        let phase = &crew.board.get().phase;
        phase.store(WARMING, Relaxed);
        futex::wake(phase, futex::Flags::empty(), MAX_WORKERS as u32)?;
        thread::sleep(time / 4);
        Ok(crew)
    }

    /// Times the workers for `time`, or until each role has finished a call, and then ends them.
    pub fn measure(mut self, time: Duration) -> Result<Outcome> {
        let began = Instant::now();
        self.board.get().phase.store(TIMED, Relaxed);
        thread::sleep(time);
        self.wait_until(|crew| {
            crew.distinct_roles()
                .all(|role| crew.sum(role, |s| &s.timed_bytes) > 0)
        })?;
        self.board.get().phase.store(STOPPED, Relaxed);
        let window = began.elapsed();
        self.wait_until(|crew| crew.running.is_empty())?;
        self.outcome(window)
    }

    fn outcome(&self, window: Duration) -> Result<Outcome> {
        let total_bytes = self.sum(Role::Receiver, |slot| &slot.total_bytes);
        let mut cpu_ns_per_byte = 0.0;
        for role in self.distinct_roles() {
            let passed = self.sum(role, |slot| &slot.total_bytes);
            ensure!(
                passed == total_bytes,
                "{passed} bytes were sent, but {total_bytes} arrived"
            );
            let bytes = self.sum(role, |slot| &slot.timed_bytes);
            cpu_ns_per_byte += self.sum(role, |slot| &slot.cpu_ns) as f64 / bytes as f64;
        }
        let received = |figure: fn(&Slot) -> &AtomicU64| self.sum(Role::Receiver, figure);
        // A lone receiver's clock spans whole calls. Many take turns, so they share the parent's.
        let wall_ns = match self
            .roles
            .iter()
            .filter(|&&role| role == Role::Receiver)
            .count()
        {
            1 => received(|slot| &slot.wall_ns) as f64,
            _ => window.as_nanos() as f64,
        };
        let latency = Latency {
            median_ns: received(|slot| &slot.median_ns),
            p99_ns: received(|slot| &slot.p99_ns),
        };
        Ok(Outcome {
            bytes_per_second: received(|slot| &slot.timed_bytes) as f64 * 1e9 / wall_ns,
            cpu_ns_per_byte,
            total_bytes,
            latency: (latency.p99_ns > 0).then_some(latency),
        })
    }

    fn become_worker(&self, worker: Worker, parent: Pid) -> ! {
        let board = self.board.get();
        let mut meter = Meter {
            shared_phase: &board.phase,
            slot: &board.slots[self.roles.len()],
            phase: WARMING,
            total_bytes: 0,
            timed_bytes: 0,
            began: [0; 2],
        };
        let work = || {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            ensure!(process::getppid() == Some(parent), "the parent is gone");
            sched_setaffinity(None, &worker.cpus).context("cannot move to its CPU")?;
            (worker.job)(&mut meter)
        };
        // Unwinding must not reach the frames that the child shares with its parent.
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            work().inspect_err(|error| eprintln!("bsdpipe: a worker: {error:#}"))
        }));
        meter.enter(STOPPED);
        // SAFETY: `_exit` has no precondition. It skips the exit handlers, which are the parent's.
        unsafe { libc::_exit(i32::from(!matches!(outcome, Ok(Ok(()))))) }
    }

    fn wait_until(&mut self, condition: impl Fn(&Self) -> bool) -> Result<()> {
        let began = Instant::now();
        while !condition(self) {
            ensure!(
                began.elapsed() < PATIENCE,
                "the workers hung for {PATIENCE:?}"
            );
            thread::sleep(Duration::from_millis(1));
            self.reap()?;
        }
        Ok(())
    }

    fn reap(&mut self) -> Result<()> {
        for index in (0..self.running.len()).rev() {
            let pid = self.running[index];
            if let Some((_, status)) = process::waitpid(Some(pid), WaitOptions::NOHANG)? {
                self.running.swap_remove(index);
                if let Some(signal) = status.terminating_signal() {
                    bail!("a worker was killed by signal {signal}");
                }
                ensure!(status.exit_status() == Some(0), "a worker failed");
            }
        }
        Ok(())
    }

    fn slots(&self) -> impl Iterator<Item = (Role, &Slot)> {
        self.roles.iter().copied().zip(&self.board.get().slots)
    }

    fn distinct_roles(&self) -> impl Iterator<Item = Role> {
        let all = [Role::Sender, Role::Relay, Role::Receiver];
        all.into_iter().filter(|role| self.roles.contains(role))
    }

    fn sum(&self, role: Role, figure: fn(&Slot) -> &AtomicU64) -> u64 {
        let of_role = self.slots().filter(|(other, _)| *other == role);
        of_role.map(|(_, slot)| figure(slot).load(Relaxed)).sum()
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        for &pid in &self.running {
            let _ = process::kill_process(pid, Signal::KILL);
        }
        for &pid in &self.running {
            let _ = process::waitpid(Some(pid), WaitOptions::empty());
        }
    }
}
