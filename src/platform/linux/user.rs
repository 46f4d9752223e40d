// SPDX-License-Identifier: GPL-2.0

//! Totals for each user. The kernel's `user_struct` and `ucounts` have no room for a module's.
//!
//! Most users have a place in an array, which is theirs for good and is found with no lock. The others
//! are in a table for as long as they have a pipe. With the table alone, every `pipe` would take a
//! global lock, and a user's only pipe would cost 880 instructions, or 7%, more.

use crate::sys::{
    atomic::AtomicUsize,
    sync::{Table, TableKey, TableRef},
};
use kernel::{prelude::*, sync::Arc};

/// What is counted.
#[derive(Clone, Copy)]
pub(crate) enum Resource {
    /// The slots of pipes.
    Capacity,
    /// The bytes of pages that are lent.
    Lent,
    /// Uses of `BSDPIPE_WATCH`.
    Logs,
}

type Totals = [AtomicUsize; 3];

const fn no_totals() -> Totals {
    [const { AtomicUsize::new(0) }; 3]
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Uid(u32);

impl TableKey for Uid {
    type Value = Arc<Totals>;

    fn table() -> &'static Table<Self, Arc<Totals>> {
        static TABLE: Table<Uid, Arc<Totals>> = Table::new();
        &TABLE
    }
}

/// One user's totals, which all of that user's pipes share.
pub(crate) enum Usage {
    InArray(&'static Totals),
    InTable {
        totals: Arc<Totals>,
        _entry: TableRef<Uid>,
    },
}

impl Usage {
    /// Those of the current task's real user.
    pub(crate) fn current() -> Result<Self> {
        let uid = current!().uid().into_raw().val;
        if let Some(totals) = find_in_array(uid) {
            return Ok(Self::InArray(totals));
        }
        let (_entry, totals) = TableRef::get(Uid(uid), || Ok(Arc::new(no_totals(), GFP_KERNEL)?))?;
        Ok(Self::InTable { totals, _entry })
    }

    /// Counts `new` in place of `old`, and gives the total.
    pub(crate) fn account(&self, resource: Resource, old: usize, new: usize) -> usize {
        let totals = match self {
            Self::InArray(totals) => *totals,
            Self::InTable { totals, .. } => &**totals,
        };
        totals[resource as usize].add_return_relaxed(new.wrapping_sub(old))
    }
}

/// No place is ever given up, so the answer for a user never changes.
fn find_in_array(uid: u32) -> Option<&'static Totals> {
    const PROBES: usize = 8;
    // Each key is 0, or from then on one more than a user's id.
    static PLACES: [(AtomicUsize, Totals); 256] =
        [const { (AtomicUsize::new(0), no_totals()) }; 256];
    let wanted = uid as usize + 1;
    (wanted..wanted + PROBES).find_map(|index| {
        let (key, totals) = &PLACES[index % PLACES.len()];
        if key.load() == 0 {
            key.cmpxchg(0, wanted);
        }
        (key.load() == wanted).then_some(totals)
    })
}
