// SPDX-License-Identifier: GPL-2.0

//! Wait queues.

use super::{
    prelude::Result,
    smp_mb,
    task::{Task, CURRENT},
    time, AtomicUsize, Mutex, Sleep, WaitChannel,
};
use std::{sync::Arc, time::Duration};

type Waiters = Vec<(Arc<Task>, Sleep)>;

pub(crate) struct WaitQueue {
    /// The tasks that have not been woken.
    waiters: Mutex<Waiters>,
    len: AtomicUsize,
}

impl WaitQueue {
    pub(crate) fn new(_channel: WaitChannel) -> Self {
        Self {
            waiters: Mutex::new(Vec::new()),
            len: AtomicUsize::new(0),
        }
    }

    fn edit(&self, change: impl FnOnce(&mut Waiters)) {
        let mut waiters = self.waiters.lock();
        change(&mut waiters);
        self.len.store(waiters.len());
    }

    /// Wakes the first `exclusive` of those that wait so, and all the others.
    fn wake(&self, mut exclusive: usize) {
        let mut woken = Vec::new();
        self.edit(|waiters| {
            waiters.retain(|(task, how)| {
                let stays = *how == Sleep::Exclusive && exclusive == 0;
                if !stays {
                    exclusive -= usize::from(*how == Sleep::Exclusive);
                    woken.push(task.clone());
                }
                stays
            });
        });
        // Outside the lock, since the woken thread may preempt this one.
        woken.iter().for_each(|task| task.wake());
    }

    pub(crate) fn is_active(&self) -> bool {
        self.len.load() != 0
    }

    pub(crate) fn sleep(&self, how: Sleep, ready: impl FnOnce() -> bool) -> Result {
        CURRENT.with(|task| {
            task.prepare_to_sleep();
            self.edit(|waiters| waiters.push((task.clone(), how)));
            smp_mb();
            if !ready() {
                task.schedule(match how {
                    Sleep::Until(deadline) => Some(Duration::from_millis(
                        deadline.saturating_sub(time::jiffies()) as u64,
                    )),
                    _ => None,
                });
            }
            let is_other = |(other, _): &_| !Arc::ptr_eq(other, task);
            self.edit(|waiters| waiters.retain(is_other));
        });
        Ok(())
    }

    pub(crate) fn wake_one(&self) {
        self.wake(1);
    }

    /// A futex takes no hint.
    pub(crate) fn wake_one_sync(&self) {
        self.wake_one();
    }

    pub(crate) fn wake_all(&self) {
        self.wake(usize::MAX);
    }
}
