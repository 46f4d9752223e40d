// SPDX-License-Identifier: GPL-2.0

//! Totals for each user. The kernel keeps such for its own pipes, but not for a module's.

use super::{glue, Static, Word};
use core::ops::Deref;
use kernel::{prelude::*, rbtree::RBTree, sync::Arc, types::ScopeGuard};

/// What is counted.
#[derive(Clone, Copy)]
pub(crate) enum Resource {
    /// Capacity, and rings grown beyond it.
    Ring,
    /// Pinned pages.
    Pinned,
}

/// One user's totals, in bytes.
#[derive(Clone)]
pub(crate) struct Usage(Arc<[Word; 2]>);

impl Usage {
    /// Gives the new total.
    pub(crate) fn add(&self, resource: Resource, bytes: usize) -> usize {
        self.0[resource as usize].add(bytes)
    }

    pub(crate) fn subtract(&self, resource: Resource, bytes: usize) {
        self.0[resource as usize].subtract(bytes);
    }
}

struct User {
    usage: Usage,
    owners: usize,
}

/// Runs `f` on the users that own a pipe. With none, the table holds no memory.
fn with_users<T>(f: impl FnOnce(&mut RBTree<u32, User>) -> T) -> T {
    static USERS: Static<Option<RBTree<u32, User>>> = Static::new(None);

    // SAFETY: The mutex is static, and this task may sleep.
    unsafe { glue::bsdpipe_lock_users() };
    // SAFETY: This task holds the mutex.
    let _unlock = ScopeGuard::new(|| unsafe { glue::bsdpipe_unlock_users() });
    // SAFETY: The table is initialised, and only reached here, under the mutex.
    f(unsafe { &mut *USERS.get() }.get_or_insert_with(RBTree::new))
}

/// Keeps a user's totals in the table, for one pipe.
pub(crate) struct Owner {
    uid: u32,
    usage: Usage,
}

impl Owner {
    /// The current task's real user.
    pub(crate) fn current() -> Result<Self> {
        let uid = current!().uid().into_raw().val;
        with_users(|users| {
            if let Some(user) = users.get_mut(&uid) {
                user.owners += 1;
                return Ok(Self {
                    uid,
                    usage: user.usage.clone(),
                });
            }
            // Not charged to a cgroup, which could throttle this task while it holds up all others.
            let usage = Usage(Arc::new([Word::new(0), Word::new(0)], GFP_KERNEL)?);
            let user = User {
                usage: usage.clone(),
                owners: 1,
            };
            users.try_create_and_insert(uid, user, GFP_KERNEL)?;
            Ok(Self { uid, usage })
        })
    }
}

impl Deref for Owner {
    type Target = Usage;

    fn deref(&self) -> &Usage {
        &self.usage
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        with_users(|users| match users.get_mut(&self.uid) {
            Some(user) if user.owners > 1 => user.owners -= 1,
            _ => drop(users.remove(&self.uid)),
        });
    }
}
