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
    /// A loan was closed with bytes `left`, of which the slots have `kept` what fits.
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

/// Declares enums, each of whose variants has a name in the trace.
macro_rules! named {
    ($($(#[$doc:meta])* enum $enum:ident { $($(#[$about:meta])* $variant:ident = $name:literal,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $enum {
            $($(#[$about])* $variant,)*
        }

        impl $enum {
            pub(crate) fn name(self) -> &'static CStr {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    )*};
}

named! {
    /// Why bytes went through the ring, not direct.
    enum WhyRing {
        /// The write is under `mindirect`, or that is 0.
        Threshold = c"threshold",
        /// This kind of call never lends: it may not wait, or makes packets.
        Mode = c"mode",
        /// The last call to take from the pipe was no `read`, or either side goes by less than a page.
        Sizes = c"sizes",
        /// The slots can hold them, or nearly.
        Fits = c"fits",
        /// A reader on another CPU would take them in one read, so the two do better to copy side by side.
        Overlap = c"overlap",
        /// Other writers are waiting.
        Busy = c"busy",
        /// A signal would have ended the loan at once.
        Signal = c"signal",
        /// The pages could not be held.
        Unpinnable = c"unpinnable",
        /// They follow a loan that the reader did not take whole.
        Recalled = c"recalled",
    }

    /// What became of spliced bytes.
    enum HowPages {
        /// They have entered with no copy.
        Referred = c"referred",
        /// They have entered as a copy, since the pipe does not refer to others' pages.
        Copied = c"copied",
        /// They have been offered to a splice with no copy, and taken.
        Passed = c"passed",
    }

    /// Why a loan was closed before the reader had taken it.
    enum WhyRecall {
        /// The rest of the write fits in the slots, so Linux's would have returned.
        Fits = c"fits",
        /// `loan_ms` has passed.
        Late = c"late",
        /// The lender has a signal.
        Signal = c"signal",
        /// The last reader has gone.
        Closed = c"closed",
        /// Another call needs it out of the way.
        Displaced = c"displaced",
    }

    /// What a call waits for.
    enum Awaited {
        /// A reader, for something to read.
        Data = c"data",
        /// A reader, for the next piece of a write that is being copied.
        Piece = c"piece",
        /// A writer, for room.
        Room = c"room",
        /// A writer, for its loan to be taken.
        Loan = c"loan",
    }
}
