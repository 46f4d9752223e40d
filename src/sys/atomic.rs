// SPDX-License-Identifier: GPL-2.0

//! Atomic loads and stores that compile inline.
//!
//! Without `CONFIG_RUST_INLINE_HELPERS`, which Debian leaves off, each of the `kernel` crate's is a
//! call into C. Those add 103 instructions, or 5%, to a 1-byte write and its read.

use core::sync::atomic::{compiler_fence, Ordering::SeqCst};
use kernel::sync::atomic::{Acquire, Atomic, Full, Relaxed, Release};

/// x86 keeps loads in order, and stores too, so there `smp_load_acquire` and `smp_store_release`
/// restrain only the compiler.
const IS_X86: bool = cfg!(CONFIG_X86);

/// An index, a count or a flag that correctness depends on.
#[repr(transparent)]
pub(crate) struct AtomicUsize(Atomic<usize>);

impl AtomicUsize {
    pub(crate) const fn new(value: usize) -> Self {
        Self(Atomic::new(value))
    }

    /// `READ_ONCE`.
    #[inline(always)]
    pub(crate) fn load(&self) -> usize {
        // SAFETY: The pointer is valid and aligned. In the kernel's memory model a volatile access
        // to a word is a relaxed atomic one, and no access to this word is a plain one.
        unsafe { self.0.as_ptr().read_volatile() }
    }

    /// `WRITE_ONCE`.
    #[inline(always)]
    pub(crate) fn store(&self, value: usize) {
        // SAFETY: As in `load`; and `Atomic` allows writes through a shared reference.
        unsafe { self.0.as_ptr().write_volatile(value) }
    }

    #[inline(always)]
    pub(crate) fn load_acquire(&self) -> usize {
        if !IS_X86 {
            return self.0.load(Acquire);
        }
        let value = self.load();
        compiler_fence(SeqCst);
        value
    }

    #[inline(always)]
    pub(crate) fn store_release(&self, value: usize) {
        if !IS_X86 {
            return self.0.store(value, Release);
        }
        compiler_fence(SeqCst);
        self.store(value);
    }

    /// Stores `new`, fully ordered, if this holds `old`. Says whether it did; if not, it orders nothing.
    #[inline(always)]
    pub(crate) fn cmpxchg(&self, old: usize, new: usize) -> bool {
        self.0.cmpxchg(old, new, Full).is_ok()
    }

    /// Gives the old value, fully ordered.
    pub(crate) fn xchg(&self, new: usize) -> usize {
        self.0.xchg(new, Full)
    }

    /// `atomic_add_return_relaxed`: gives the sum, and orders nothing.
    pub(crate) fn add_return_relaxed(&self, value: usize) -> usize {
        self.0.fetch_add(value, Relaxed).wrapping_add(value)
    }
}

/// A statistic or a hint, on which no result depends. It orders nothing.
pub(crate) struct RelaxedAtomic(AtomicUsize);

impl Default for RelaxedAtomic {
    fn default() -> Self {
        Self::new(0)
    }
}

impl RelaxedAtomic {
    pub(crate) const fn new(value: usize) -> Self {
        Self(AtomicUsize::new(value))
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> usize {
        self.0.load()
    }

    #[inline(always)]
    pub(crate) fn set(&self, value: usize) {
        self.0.store(value);
    }

    /// Unlike [`Self::set`], this leaves the cache line shared if there is nothing new.
    #[inline(always)]
    pub(crate) fn set_if_changed(&self, value: usize) {
        if self.get() != value {
            self.set(value);
        }
    }

    /// A load and a store, so it loses counts unless the callers hold one lock.
    pub(crate) fn add(&self, value: usize) {
        self.set(self.get().wrapping_add(value));
    }

    pub(crate) fn atomic_add(&self, value: usize) {
        self.0.add_return_relaxed(value);
    }
}

/// Orders all earlier accesses before all later ones.
#[inline(always)]
pub(crate) fn smp_mb() {
    // SAFETY: It has no preconditions. The `kernel` crate's wrapper differs between series.
    unsafe { kernel::bindings::smp_mb() };
}
