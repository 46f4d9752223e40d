// SPDX-License-Identifier: GPL-2.0

//! Runs workers as processes or threads, and times them.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::thread::{CpuSet, futex, sched_setaffinity};

use crate::meter::{Latency, MAX_WORKERS, Meter, STOPPED, SharedState, Slot, TIMED, WARMING};
use crate::shared::Shared;
use crate::traffic::{CopiesPerByte, Traffic};

/// Workers that take longer than this over one step are taken to hang.
const TIMEOUT: Duration = Duration::from_secs(60);
/// How often the parent looks at its workers: outside the timed part, and where it would disturb it.
const FAST_POLL: Duration = Duration::from_millis(1);
const SLOW_POLL: Duration = Duration::from_millis(20);

/// Every byte passes through one worker of each role that is present.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Role {
    Sender,
    Relay,
    Receiver,
}

/// What each worker runs as.
#[derive(Clone, Copy)]
pub enum Spawn {
    Process,
    Thread,
}

type Job = Box<dyn FnOnce(&mut Meter) -> Result<()> + Send>;

/// One that is yet to start. Its job owns its descriptors, which every other process closes.
pub struct Worker {
    role: Role,
    cpus: CpuSet,
    job: Job,
}

impl Worker {
    pub fn new(
        role: Role,
        cpus: CpuSet,
        job: impl FnOnce(&mut Meter) -> Result<()> + Send + 'static,
    ) -> Self {
        let job = Box::new(job);
        Self { role, cpus, job }
    }

    fn work(self, meter: &mut Meter) -> Result<()> {
        sched_setaffinity(None, &self.cpus).context("cannot move to its CPU")?;
        (self.job)(meter)
    }
}

/// What one round measured.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// Bytes received. A round trip's count once.
    pub bytes_per_second: f64,
    /// The run time of all workers together, in user space and in the kernel.
    pub cpu_ns_per_byte: f64,
    /// The receivers' part of that.
    pub(crate) receiver_cpu_ns_per_byte: f64,
    /// The part of the side that only waits. Present where the other side keeps a pace.
    pub waiter_cpu_ns_per_byte: Option<f64>,
    /// Bytes received in all, warm-up included.
    pub total_bytes: u64,
    /// Present for round trips.
    pub latency: Option<Latency>,
    /// Present for bsdpipe.
    pub traffic: Option<Traffic>,
    /// Present for bsdpipe, under a load that splices.
    pub copies: Option<CopiesPerByte>,
}

/// Running workers. Dropping it kills the processes that are left.
pub struct Workers {
    state: Arc<Shared<SharedState>>,
    roles: Vec<Role>,
    processes: Vec<Pid>,
    threads: Vec<JoinHandle<Result<()>>>,
}

impl Workers {
    /// Starts the workers, and lets them run untimed for a quarter of the `time` to come.
    pub fn warm_up(workers: Vec<Worker>, spawn: Spawn, time: Duration) -> Result<Self> {
        let started = Self::start(workers, spawn)?;
        thread::sleep(time / 4);
        Ok(started)
    }

    /// Runs workers that time themselves, and end by themselves.
    pub fn run_to_end(workers: Vec<Worker>) -> Result<()> {
        Self::start(workers, Spawn::Process)?.wait_until(SLOW_POLL, Self::have_ended)
    }

    /// Lets the workers go together, once all are ready.
    fn start(pending: Vec<Worker>, spawn: Spawn) -> Result<Self> {
        ensure!(pending.len() <= MAX_WORKERS, "too many workers");
        let mut workers = Self {
            // SAFETY: A `SharedState` holds only atomic integers.
            state: Arc::new(unsafe { Shared::zeroed()? }),
            roles: Vec::new(),
            processes: Vec::new(),
            threads: Vec::new(),
        };
        match spawn {
            Spawn::Process => workers.fork(pending)?,
            Spawn::Thread => workers.spawn(pending)?,
        }
        workers.wait_until(FAST_POLL, |workers| {
            workers
                .slots()
                .all(|(_, slot)| slot.ready.load(Relaxed) != 0)
        })?;
        let phase = &workers.state.phase;
        phase.store(WARMING, Relaxed);
        futex::wake(phase, futex::Flags::empty(), MAX_WORKERS as u32)?;
        Ok(workers)
    }

    fn fork(&mut self, mut pending: Vec<Worker>) -> Result<()> {
        let threads = fs::read_dir("/proc/self/task")?.count();
        ensure!(
            threads == 1,
            "workers can be forked only from a single thread"
        );
        let parent = process::getpid();
        while let Some(worker) = pending.pop() {
            // SAFETY: The process has one thread, so the child inherits no lock that is held.
            let pid = unsafe { libc::fork() };
            if pid < 0 {
                return Err(io::Error::last_os_error()).context("cannot start a worker");
            }
            let Some(pid) = Pid::from_raw(pid) else {
                drop(pending);
                self.become_worker(worker, parent);
            };
            self.processes.push(pid);
            self.roles.push(worker.role);
        }
        Ok(())
    }

    fn spawn(&mut self, pending: Vec<Worker>) -> Result<()> {
        for (index, worker) in pending.into_iter().enumerate() {
            let state = self.state.clone();
            self.roles.push(worker.role);
            let thread = thread::Builder::new().spawn(move || {
                let mut meter = Meter::new(&state, index);
                worker.work(&mut meter).map(|()| meter.stop())
            });
            self.threads.push(thread.context("cannot start a worker")?);
        }
        Ok(())
    }

    fn have_ended(&self) -> bool {
        self.processes.is_empty() && self.threads.is_empty()
    }

    /// Times the workers for `time`, or until each role has finished a call, and then ends them.
    pub fn measure(mut self, time: Duration) -> Result<Sample> {
        let began = Instant::now();
        self.state.phase.store(TIMED, Relaxed);
        thread::sleep(time);
        self.wait_until(FAST_POLL, |workers| {
            workers
                .distinct_roles()
                .all(|role| workers.sum(role, |s| &s.timed_bytes) > 0)
        })?;
        self.state.phase.store(STOPPED, Relaxed);
        let window = began.elapsed();
        self.wait_until(FAST_POLL, Self::have_ended)?;
        self.outcome(window)
    }

    fn outcome(&self, window: Duration) -> Result<Sample> {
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
        let receivers = self.slots().filter(|(role, _)| *role == Role::Receiver);
        let wall_ns = match receivers.count() {
            1 => received(|slot| &slot.wall_ns) as f64,
            _ => window.as_nanos() as f64,
        };
        let latency = Latency {
            median_ns: received(|slot| &slot.median_ns),
            p99_ns: received(|slot| &slot.p99_ns),
        };
        Ok(Sample {
            bytes_per_second: received(|slot| &slot.timed_bytes) as f64 * 1e9 / wall_ns,
            cpu_ns_per_byte,
            receiver_cpu_ns_per_byte: received(|slot| &slot.cpu_ns) as f64
                / received(|slot| &slot.timed_bytes) as f64,
            waiter_cpu_ns_per_byte: None,
            total_bytes,
            latency: (latency.p99_ns > 0).then_some(latency),
            traffic: None,
            copies: None,
        })
    }

    fn become_worker(&self, worker: Worker, parent: Pid) -> ! {
        let mut meter = Meter::new(&self.state, self.roles.len());
        let work = || {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            ensure!(process::getppid() == Some(parent), "the parent is gone");
            worker.work(&mut meter)
        };
        // Unwinding must not reach the frames that the child shares with its parent.
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            work().inspect_err(|error| eprintln!("bsdpipe: a worker: {error:#}"))
        }));
        meter.stop();
        // SAFETY: `_exit` has no precondition. It skips the exit handlers, which are the parent's.
        unsafe { libc::_exit(i32::from(!matches!(outcome, Ok(Ok(()))))) }
    }

    fn wait_until(&mut self, pause: Duration, condition: impl Fn(&Self) -> bool) -> Result<()> {
        let began = Instant::now();
        while !condition(self) {
            ensure!(
                began.elapsed() < TIMEOUT,
                "the workers hung for {TIMEOUT:?}"
            );
            thread::sleep(pause);
            self.reap()?;
        }
        Ok(())
    }

    fn reap(&mut self) -> Result<()> {
        while let Some(index) = self.threads.iter().position(JoinHandle::is_finished) {
            let outcome = self.threads.swap_remove(index).join();
            outcome.ok().context("a worker panicked")??;
        }
        for index in (0..self.processes.len()).rev() {
            let pid = self.processes[index];
            if let Some((_, status)) = process::waitpid(Some(pid), WaitOptions::NOHANG)? {
                self.processes.swap_remove(index);
                if let Some(signal) = status.terminating_signal() {
                    bail!("a worker was killed by signal {signal}");
                }
                ensure!(status.exit_status() == Some(0), "a worker failed");
            }
        }
        Ok(())
    }

    fn slots(&self) -> impl Iterator<Item = (Role, &Slot)> {
        self.roles.iter().copied().zip(&self.state.slots)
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

impl Drop for Workers {
    fn drop(&mut self) {
        for &pid in &self.processes {
            let _ = process::kill_process(pid, Signal::KILL);
        }
        for &pid in &self.processes {
            let _ = process::waitpid(Some(pid), WaitOptions::empty());
        }
    }
}
