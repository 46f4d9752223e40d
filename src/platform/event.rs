// SPDX-License-Identifier: GPL-2.0

//! The decisions that a pipe reports as trace events.

use core::ffi::CStr;

/// One decision.
#[derive(Clone, Copy)]
pub(crate) enum Event {
    /// A write has copied `bytes` into the ring.
    Ring { bytes: usize, why: WhyRing },
    /// A write has lent `bytes`.
    Direct { bytes: usize },
    /// `bytes` have been spliced in or out.
    Pages { bytes: usize, how: HowPages },
    /// A loan was closed with bytes `left`, of which the ring has `kept` what fits.
    Recall {
        left: usize,
        kept: usize,
        why: WhyRecall,
    },
    /// A call has spun for `ns`, and what it waited for `came` or did not.
    Spin {
        awaited: Awaited,
        ns: usize,
        came: bool,
    },
    /// A call is about to sleep.
    Sleep { awaited: Awaited },
}

/// Why bytes went through the ring, not direct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WhyRing {
    /// The write is under `mindirect`, or that is 0.
    Threshold,
    /// This kind of call never lends: it may not wait, or makes packets.
    Mode,
    /// The last call to take from the pipe was no `read`, or either side goes by less than a page.
    Sizes,
    /// The ring can hold them, or nearly.
    Fits,
    /// A reader on another CPU would take them in one read, so the two do better to copy side by side.
    Overlap,
    /// Other writers are waiting.
    Busy,
    /// A signal would have ended the loan at once.
    Signal,
    /// The pages could not be held.
    Unpinnable,
    /// They follow a loan that the reader did not take whole.
    Recalled,
}

impl WhyRing {
    pub(crate) fn name(self) -> &'static CStr {
        match self {
            Self::Threshold => c"threshold",
            Self::Mode => c"mode",
            Self::Sizes => c"sizes",
            Self::Fits => c"fits",
            Self::Overlap => c"overlap",
            Self::Busy => c"busy",
            Self::Signal => c"signal",
            Self::Unpinnable => c"unpinnable",
            Self::Recalled => c"recalled",
        }
    }
}

/// What became of spliced bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HowPages {
    /// They have entered with no copy.
    Referred,
    /// They have entered as a copy, since the pipe does not refer to others' pages.
    Copied,
    /// They have been offered to a splice with no copy, and taken.
    Passed,
}

impl HowPages {
    pub(crate) fn name(self) -> &'static CStr {
        match self {
            Self::Referred => c"referred",
            Self::Copied => c"copied",
            Self::Passed => c"passed",
        }
    }
}

/// Why a loan was closed before the reader had taken it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WhyRecall {
    /// The rest of the write fits in the ring, so Linux's would have returned.
    Fits,
    /// `loan_ms` has passed.
    Late,
    /// The lender has a signal.
    Signal,
    /// The last reader has gone.
    Closed,
    /// Another call needs it out of the way.
    Displaced,
}

impl WhyRecall {
    pub(crate) fn name(self) -> &'static CStr {
        match self {
            Self::Fits => c"fits",
            Self::Late => c"late",
            Self::Signal => c"signal",
            Self::Closed => c"closed",
            Self::Displaced => c"displaced",
        }
    }
}

/// What a call waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Awaited {
    /// A reader, for something to read.
    Data,
    /// A reader, for the next piece of a write that is being copied.
    Piece,
    /// A writer, for room.
    Room,
    /// A writer, for its loan to be taken.
    Loan,
}

impl Awaited {
    pub(crate) fn name(self) -> &'static CStr {
        match self {
            Self::Data => c"data",
            Self::Piece => c"piece",
            Self::Room => c"room",
            Self::Loan => c"loan",
        }
    }
}
