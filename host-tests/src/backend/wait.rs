// SPDX-License-Identifier: GPL-2.0

//! Wait queues.

use super::{
    prelude::*, smp_mb, AtomicUsize, Parked, RelaxedAtomic, Sleep, WaitChannel, World, WORLD,
};
use loom::{sync::atomic::Ordering::AcqRel, thread};
use std::{cell::RefCell, rc::Rc, sync::Arc};

struct Waiter {
    is_exclusive: bool,
    /// It stays on the queue when it is woken.
    is_poller: bool,
    wakes: Arc<RelaxedAtomic>,
    parked: Parked,
}

#[derive(Default)]
pub(crate) struct WaitQueue {
    waiters: RefCell<Vec<Rc<Waiter>>>,
    /// Counts the changes to `waiters`, and orders them as a lock would.
    edits: AtomicUsize,
    /// Whether anyone waited after each change, so that a load of `edits` can be stale.
    was_active: RefCell<Vec<bool>>,
}

impl WaitQueue {
    pub(crate) fn new(_channel: WaitChannel) -> Self {
        Self::default()
    }

    pub(crate) fn is_active(&self) -> bool {
        let last = self.edits.load().checked_sub(1);
        last.is_some_and(|last| self.was_active.borrow()[last])
    }

    fn edit(&self, change: impl FnOnce(&mut Vec<Rc<Waiter>>)) {
        self.edits.add(1, AcqRel);
        let mut waiters = self.waiters.borrow_mut();
        change(&mut waiters);
        self.was_active.borrow_mut().push(!waiters.is_empty());
    }

    fn join(&self, how: Sleep, is_poller: bool) -> Rc<Waiter> {
        let waiter = Rc::new(Waiter {
            is_exclusive: how == Sleep::Exclusive,
            is_poller,
            wakes: Arc::default(),
            parked: Parked::default(),
        });
        self.edit(|waiters| waiters.push(waiter.clone()));
        smp_mb();
        waiter
    }

    fn leave(&self, waiter: &Rc<Waiter>) {
        self.edit(|waiters| waiters.retain(|other| !Rc::ptr_eq(other, waiter)));
    }

    pub(crate) fn epoll(&self) -> Epoll<'_> {
        Epoll(self, self.join(Sleep::Interruptible, true))
    }

    /// Follows the wake-ups so far, as `epoll` does by taking the lock under which they were noted.
    pub(crate) fn collect_wakes(&self) {
        self.edit(|_| ());
    }

    pub(crate) fn sleep(&self, how: Sleep, ready: impl FnOnce() -> bool) -> Result {
        let (waiter, mut result) = (self.join(how, false), Ok(()));
        match how {
            _ if ready() => {}
            _ if WORLD.get().signalled == Some(thread::current().id()) => result = Err(ERESTARTSYS),
            Sleep::Until(end) if WORLD.get().timeouts => World::change(|it| it.jiffies = end),
            _ if waiter.wakes.get() != 0 => {}
            _ => {
                waiter.parked.park();
                return Ok(());
            }
        }
        self.leave(&waiter);
        result
    }

    /// Wakes the first `exclusive` of those that wait so, and all the others.
    fn wake(&self, mut exclusive: usize) {
        let stays = |waiter: &Rc<Waiter>| {
            if waiter.is_exclusive && exclusive == 0 {
                return true;
            }
            exclusive -= usize::from(waiter.is_exclusive);
            waiter.wakes.add(1);
            waiter.parked.unpark_all();
            waiter.is_poller
        };
        self.edit(|waiters| waiters.retain(stays));
    }

    pub(crate) fn wake_one(&self) {
        self.wake(1);
    }

    pub(crate) fn wake_one_sync(&self) {
        self.wake(1);
    }

    pub(crate) fn wake_all(&self) {
        self.wake(usize::MAX);
    }
}

/// A place on a queue, as `epoll` keeps.
pub(crate) struct Epoll<'a>(&'a WaitQueue, Rc<Waiter>);

impl Epoll<'_> {
    /// Counts its wake-ups.
    pub(crate) fn wakes(&self) -> Arc<RelaxedAtomic> {
        self.1.wakes.clone()
    }
}

impl Drop for Epoll<'_> {
    fn drop(&mut self) {
        self.0.leave(&self.1);
    }
}
