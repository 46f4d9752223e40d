// SPDX-License-Identifier: GPL-2.0

//! A global table whose entries last for as long as someone refers to them.

use super::mutex::GlobalMutex;
use kernel::{prelude::*, rbtree::RBTree};

/// Each value is kept with its count of references. An empty table holds no memory.
pub(crate) struct Table<K, V>(GlobalMutex<Option<RBTree<K, (V, usize)>>>);

/// Names the one table whose keys are of this type, so that a [`TableRef`] need only hold its key.
pub(crate) trait TableKey: Copy + Ord + 'static {
    type Value: Clone + 'static;

    fn table() -> &'static Table<Self, Self::Value>;
}

impl<K, V> Table<K, V> {
    pub(crate) const fn new() -> Self {
        Self(GlobalMutex::new(None))
    }
}

/// Keeps an entry in its table.
pub(crate) struct TableRef<K: TableKey>(K);

impl<K: TableKey> TableRef<K> {
    /// Finds the value for `key`. If there is none, it calls `make` under the table's lock.
    pub(crate) fn get(key: K, make: impl FnOnce() -> Result<K::Value>) -> Result<(Self, K::Value)> {
        let mut tree = K::table().0.lock();
        let tree = tree.get_or_insert_with(RBTree::new);
        if let Some((value, references)) = tree.get_mut(&key) {
            *references += 1;
            return Ok((Self(key), value.clone()));
        }
        let value = make()?;
        // Not charged to a cgroup, which could throttle this task while it holds up all others.
        tree.try_create_and_insert(key, (value.clone(), 1), GFP_KERNEL)?;
        Ok((Self(key), value))
    }
}

impl<K: TableKey> Drop for TableRef<K> {
    fn drop(&mut self) {
        if let Some(tree) = &mut *K::table().0.lock() {
            match tree.get_mut(&self.0) {
                Some((_, references)) if *references > 1 => *references -= 1,
                _ => drop(tree.remove(&self.0)),
            }
        }
    }
}
