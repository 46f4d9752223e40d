// SPDX-License-Identifier: MIT OR Apache-2.0

//! Pipes from the bsdpipe kernel module, shaped like `std::io::pipe`.
//!
//! ```no_run
//! use std::io::Read;
//! use std::process::Command;
//!
//! let (mut reader, writer) = bsdpipe::pipe()?;
//! let mut child = Command::new("ls").stdout(writer).spawn()?;
//! let mut listing = String::new();
//! reader.read_to_string(&mut listing)?;
//! child.wait()?;
//! assert_eq!(reader.counters()?.delivered_bytes(), listing.len() as u64);
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! [`pipe_or_linux`] also works without the module, and [`copy`] sends a file. [`PipeOptions`] asks for
//! a bulk pipe, and `examples/asynchronous.rs` gives one to Tokio.
//!
//! [`Counters`] tells what a pipe has done, and [`parameters`] holds the module's settings. A
//! [`Mark`] chooses the kind of pipe that the kernel's own calls give.

mod copy;
mod counters;
mod ends;
mod mark;
mod pair;
pub mod parameters;
#[doc(hidden)]
pub mod watch;

/// The file is a link to that of `bsdpipe-sys`, so that this package needs no other of ours.
#[expect(dead_code, non_camel_case_types)]
#[doc(hidden)]
mod sys {
    include!("generated.rs");
}

pub use copy::copy;
pub use counters::Counters;
pub use ends::{PipeReader, PipeWriter, is_bsdpipe};
pub use mark::Mark;
pub use pair::{PipeOptions, check_module, pipe, pipe_or_linux};
