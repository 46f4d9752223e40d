// SPDX-License-Identifier: GPL-2.0

//! The most that any pipe could save, from a run on Linux's.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

use rustix::process::Pid;

use super::job::Run;

/// A wait that lasts longer is taken to be for a timer, a disk or a network, and not for a wake-up.
const LONGEST_WAKE_UP: Duration = Duration::from_millis(1);
const SAMPLE_EVERY: Duration = Duration::from_millis(25);

/// The share of the elapsed time that would go, if pipes and all else in the kernel were free.
pub fn time_share(run: &Run, cpus: usize) -> f64 {
    // No pipe does the programs' own work, or spreads one thread over two CPUs.
    let own_work = run.busiest.max(run.usage.user / cpus as u32);
    // At best, all the work hides behind a wait for something else.
    let work_and_wake_ups = run.usage.cpu() + LONGEST_WAKE_UP.mul_f64(run.usage.waits as f64);
    let saved = run.elapsed.saturating_sub(own_work).min(work_and_wake_ups);
    saved.div_duration_f64(run.elapsed)
}

/// The share of the CPU time that would go.
pub fn cpu_share(run: &Run) -> f64 {
    run.usage.kernel.div_duration_f64(run.usage.cpu())
}

/// Does `work`, and gives the most user time that any thread of `job` or its descendants was seen to
/// have meanwhile. What the samples miss makes the bound higher, and never lower.
pub fn busiest_thread_during<T>(job: Pid, work: impl FnOnce() -> T) -> (T, Duration) {
    let (working, ended) = mpsc::channel::<()>();
    let sampler = thread::spawn(move || {
        let mut ticks = 0;
        while ended.recv_timeout(SAMPLE_EVERY) == Err(RecvTimeoutError::Timeout) {
            ticks = ticks.max(most_user_ticks(&job.as_raw_nonzero().to_string()));
        }
        Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32
    });
    let outcome = work();
    drop(working);
    (outcome, sampler.join().expect("the sampler does not panic"))
}

fn most_user_ticks(root: &str) -> u64 {
    let (mut most, mut processes) = (0, vec![root.to_owned()]);
    while let Some(pid) = processes.pop() {
        let threads = fs::read_dir(format!("/proc/{pid}/task"));
        for thread in threads.into_iter().flatten().flatten() {
            let read = |name| {
                let bytes = fs::read(thread.path().join(name)).unwrap_or_default();
                String::from_utf8_lossy(&bytes).into_owned()
            };
            most = most.max(user_ticks(&read("stat")).unwrap_or(0));
            processes.extend(read("children").split_whitespace().map(String::from));
        }
    }
    most
}

/// `utime` is the twelfth field after the name, which may hold anything.
fn user_ticks(stat: &str) -> Option<u64> {
    stat.rsplit_once(") ")?.1.split(' ').nth(11)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A run of ten seconds.
    fn run([user, kernel, busiest]: [u64; 3], waits: u64) -> Run {
        let mut run = Run::default();
        [run.elapsed, run.usage.user, run.usage.kernel, run.busiest] =
            [10, user, kernel, busiest].map(Duration::from_secs);
        run.usage.waits = waits;
        run
    }

    #[test]
    fn a_job_is_no_faster_than_its_busiest_thread_or_its_cpus() {
        assert_eq!(time_share(&run([12, 4, 9], 5000), 64), 0.1);
        assert_eq!(time_share(&run([16, 4, 1], 5000), 2), 0.2);
        assert_eq!(cpu_share(&run([12, 4, 9], 5000)), 0.25);
    }

    #[test]
    fn idle_time_counts_only_where_there_were_many_waits() {
        assert!(time_share(&run([0, 0, 0], 5), 2) < 0.001);
        assert_eq!(time_share(&run([0, 1, 0], 100_000), 2), 1.0);
    }

    #[test]
    fn a_name_cannot_shift_the_fields() {
        let stat = "7 (a) R 1) S 1 7 7 0 -1 4194304 90 0 0 0 31 4 0 0 20";
        assert_eq!(user_ticks(stat), Some(31));
    }
}
