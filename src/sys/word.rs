// SPDX-License-Identifier: GPL-2.0

//! Words that tasks share without a lock, and the barrier that orders them.

use core::sync::atomic::{compiler_fence, Ordering::SeqCst};
use kernel::sync::atomic::{Acquire, Atomic, Relaxed, Release};

/// x86 keeps loads in order, and stores too, so there the kernel's `smp_load_acquire` and
/// `smp_store_release` restrain only the compiler. Doing the same here saves a call into C for each.
const IS_X86: bool = cfg!(CONFIG_X86);

/// A word that the pipe's correctness depends on.
#[repr(transparent)]
pub(crate) struct Word(Atomic<usize>);

impl Word {
    pub(crate) const fn new(value: usize) -> Self {
        Self(Atomic::new(value))
    }

    /// `READ_ONCE`. Unlike [`Atomic::load`], it is not a call into C.
    #[inline(always)]
    pub(crate) fn get(&self) -> usize {
        // SAFETY: The pointer is valid and aligned. In the kernel's memory model a volatile access
        // to a word is a relaxed atomic one, and no access to this word is a plain one.
        unsafe { self.0.as_ptr().read_volatile() }
    }

    /// `WRITE_ONCE`.
    #[inline(always)]
    pub(crate) fn set(&self, value: usize) {
        // SAFETY: As in `get`; and `Atomic` allows writes through a shared reference.
        unsafe { self.0.as_ptr().write_volatile(value) }
    }

    #[inline(always)]
    pub(crate) fn acquire(&self) -> usize {
        if !IS_X86 {
            return self.0.load(Acquire);
        }
        let value = self.get();
        compiler_fence(SeqCst);
        value
    }

    #[inline(always)]
    pub(crate) fn release(&self, value: usize) {
        if !IS_X86 {
            return self.0.store(value, Release);
        }
        compiler_fence(SeqCst);
        self.set(value);
    }

    /// Adds atomically, with no ordering, and gives the sum.
    pub(crate) fn add(&self, value: usize) -> usize {
        self.0.fetch_add(value, Relaxed).wrapping_add(value)
    }

    /// Subtracts atomically, with no ordering, and gives the difference.
    pub(crate) fn subtract(&self, value: usize) -> usize {
        self.0.fetch_sub(value, Relaxed).wrapping_sub(value)
    }
}

/// A word that steers the policy or feeds a counter. It may be stale, and a race may lose an update.
pub(crate) struct Hint(Word);

impl Default for Hint {
    fn default() -> Self {
        Self::new(0)
    }
}

impl Hint {
    pub(crate) const fn new(value: usize) -> Self {
        Self(Word::new(value))
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> usize {
        self.0.get()
    }

    #[inline(always)]
    pub(crate) fn set(&self, value: usize) {
        self.0.set(value);
    }

    pub(crate) fn add(&self, value: usize) {
        self.set(self.get().wrapping_add(value));
    }
}

/// Orders all earlier accesses before all later ones.
#[inline(always)]
pub(crate) fn full_barrier() {
    #[cfg(CONFIG_X86_64)]
    // SAFETY: It adds nothing to a word of our own stack. This is the kernel's `smp_mb` on x86.
    unsafe {
        core::arch::asm!("lock add dword ptr [rsp - 4], 0")
    };
    #[cfg(not(CONFIG_X86_64))]
    kernel::sync::barrier::smp_mb(kernel::sync::atomic::Full);
}
