// SPDX-License-Identifier: GPL-2.0

//! Totals for each user. The kernel's `user_struct` and `ucounts` have no room for a module's.
//!
//! Most users have a slot, which is theirs for good and is found with no lock. The others are listed
//! in a table for as long as they have a pipe.

use super::{global_mutex, AtomicUsize};
use kernel::{prelude::*, rbtree::RBTree, sync::Arc};

/// What is counted.
#[derive(Clone, Copy)]
pub(crate) enum Resource {
    /// The capacities of pipes.
    Capacity,
    /// Pages that are lent.
    Lent,
}

type Totals = [AtomicUsize; 2];

const fn no_totals() -> Totals {
    [const { AtomicUsize::new(0) }; 2]
}

/// One user's totals, in bytes.
#[derive(Clone)]
pub(crate) enum Usage {
    InSlot(&'static Totals),
    Listed(Arc<Totals>),
}

impl Usage {
    fn total(&self, resource: Resource) -> &AtomicUsize {
        match self {
            Self::InSlot(totals) => &totals[resource as usize],
            Self::Listed(totals) => &totals[resource as usize],
        }
    }

    /// Gives the new total.
    pub(crate) fn add(&self, resource: Resource, bytes: usize) -> usize {
        self.total(resource).add_return(bytes)
    }

    pub(crate) fn sub(&self, resource: Resource, bytes: usize) {
        self.total(resource).sub_return(bytes);
    }
}

struct Slot {
    /// 0, or from then on one more than the user's id.
    key: AtomicUsize,
    totals: Totals,
}

/// The user's slot, if there is one. No slot is ever given up, so the answer never changes.
fn slot_of(uid: u32) -> Option<&'static Slot> {
    const PROBES: usize = 8;
    static SLOTS: [Slot; 256] = [const {
        Slot {
            key: AtomicUsize::new(0),
            totals: no_totals(),
        }
    }; 256];
    let key = uid as usize + 1;
    let mut slots = (key..key + PROBES).map(|index| &SLOTS[index % SLOTS.len()]);
    slots.find(|slot| {
        if slot.key.load() == 0 {
            slot.key.cmpxchg(0, key);
        }
        slot.key.load() == key
    })
}

struct Entry {
    usage: Usage,
    users: usize,
}

global_mutex! {
    static TABLE: Option<RBTree<u32, Entry>> = None;
}

/// Keeps a user's totals where the next call finds them. With no `User`, the table holds no memory.
pub(crate) struct User {
    /// Its id, or [`Self::UNLISTED`]. An `Option` would cost each pipe the next size of slab.
    listed_as: u32,
}

impl User {
    /// `INVALID_UID`, which no task has.
    const UNLISTED: u32 = u32::MAX;

    /// The current task's real user.
    pub(crate) fn current() -> Result<(Self, Usage)> {
        let uid = current!().uid().into_raw().val;
        if let Some(slot) = slot_of(uid) {
            let listed_as = Self::UNLISTED;
            return Ok((Self { listed_as }, Usage::InSlot(&slot.totals)));
        }
        let mut table = TABLE.lock();
        let table = table.get_or_insert_with(RBTree::new);
        if let Some(entry) = table.get_mut(&uid) {
            entry.users += 1;
            return Ok((Self { listed_as: uid }, entry.usage.clone()));
        }
        // Not charged to a cgroup, which could throttle this task while it holds up all others.
        let usage = Usage::Listed(Arc::new(no_totals(), GFP_KERNEL)?);
        let entry = Entry {
            usage: usage.clone(),
            users: 1,
        };
        table.try_create_and_insert(uid, entry, GFP_KERNEL)?;
        Ok((Self { listed_as: uid }, usage))
    }
}

impl Drop for User {
    fn drop(&mut self) {
        let uid = self.listed_as;
        if uid == Self::UNLISTED {
            return;
        }
        if let Some(table) = &mut *TABLE.lock() {
            match table.get_mut(&uid) {
                Some(entry) if entry.users > 1 => entry.users -= 1,
                _ => drop(table.remove(&uid)),
            }
        }
    }
}
