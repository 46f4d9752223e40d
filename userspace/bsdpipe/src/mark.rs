// SPDX-License-Identifier: MIT OR Apache-2.0

//! The flags of `personality(2)` that choose a thread's kind of pipe.

use std::io;

use crate::sys::{BSDPIPE_PER_BULK, BSDPIPE_PER_LAUNCHED, BSDPIPE_PER_LINUX};

/// The argument with which `personality` changes nothing.
const QUERY: u32 = u32::MAX;

/// What the kernel's own `pipe`, `pipe2` and `open` of a FIFO give a thread.
///
/// A mark passes to new threads and to children, and outlasts `exec`. Setting one needs no module
/// and no privilege. [`pipe`](crate::pipe) gives a bsdpipe under any mark.
///
/// ```no_run
/// let before = bsdpipe::Mark::Linux.set()?;
/// let listing = std::process::Command::new("ls").output()?;
/// before.set()?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Mark {
    /// bsdpipes with `takeover=all`, and otherwise Linux's.
    Unmarked,
    /// bsdpipes with `takeover=launched` too.
    Launched,
    /// Linux's pipes, in every mode and under the launcher's library.
    Linux,
}

impl Mark {
    /// The calling thread's mark.
    pub fn get() -> io::Result<Self> {
        personality(QUERY).map(Self::of)
    }

    /// Marks the calling thread, and gives the mark that it had. The rest of its personality stays.
    ///
    /// It may be called between `fork` and `exec`.
    ///
    /// # Errors
    ///
    /// A seccomp filter may deny `personality`, as those of most containers do.
    pub fn set(self) -> io::Result<Self> {
        let old = personality(QUERY)?;
        if self.put_in(old) != old {
            personality(self.put_in(old))?;
        }
        Ok(Self::of(old))
    }

    /// Whether the calling thread has the bulk mark.
    pub fn is_bulk() -> io::Result<bool> {
        Ok(personality(QUERY)? & BSDPIPE_PER_BULK != 0)
    }

    /// Gives the calling thread the bulk mark or takes it away, and tells whether it had it.
    ///
    /// With it, any bsdpipe that the kernel's own calls give the thread is a
    /// [bulk](crate::PipeOptions::bulk) pipe. It is apart from the other marks: [`Mark::set`] leaves it.
    ///
    /// ```no_run
    /// use bsdpipe::Mark;
    ///
    /// // As `bsdpipe run --bulk` does while takeover is on.
    /// Mark::Launched.set()?;
    /// Mark::set_bulk(true)?;
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`Mark::set`].
    pub fn set_bulk(bulk: bool) -> io::Result<bool> {
        let old = personality(QUERY)?;
        let was_bulk = old & BSDPIPE_PER_BULK != 0;
        if bulk != was_bulk {
            personality(old ^ BSDPIPE_PER_BULK)?;
        }
        Ok(was_bulk)
    }

    fn of(persona: u32) -> Self {
        if persona & BSDPIPE_PER_LINUX != 0 {
            Self::Linux
        } else if persona & BSDPIPE_PER_LAUNCHED != 0 {
            Self::Launched
        } else {
            Self::Unmarked
        }
    }

    fn put_in(self, persona: u32) -> u32 {
        let flag = match self {
            Self::Unmarked => 0,
            Self::Launched => BSDPIPE_PER_LAUNCHED,
            Self::Linux => BSDPIPE_PER_LINUX,
        };
        persona & !(BSDPIPE_PER_LAUNCHED | BSDPIPE_PER_LINUX) | flag
    }
}

fn personality(persona: u32) -> io::Result<u32> {
    // SAFETY: The call takes no pointer.
    match unsafe { libc::personality(persona.into()) } {
        -1 => Err(io::Error::last_os_error()),
        old => Ok(old as u32),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_replaces_the_other_and_keeps_the_rest() {
        let rest = (libc::ADDR_NO_RANDOMIZE | libc::UNAME26) as u32 | BSDPIPE_PER_BULK;
        let both = rest | BSDPIPE_PER_LAUNCHED | BSDPIPE_PER_LINUX;
        assert_eq!(Mark::of(both), Mark::Linux);
        assert_eq!(Mark::Unmarked.put_in(both), rest);
        assert_eq!(Mark::Launched.put_in(both), rest | BSDPIPE_PER_LAUNCHED);
        assert_eq!(Mark::Linux.put_in(both), rest | BSDPIPE_PER_LINUX);
    }
}
