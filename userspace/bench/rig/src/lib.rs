// SPDX-License-Identifier: GPL-2.0

//! Times one round of checked traffic through bsdpipe or one of its peers.
//!
//! A [`Load`] says what the workers do, a [`Peer`] what they do it through, and a [`Layout`] where
//! they run. The workers are forked, so the caller must have a single thread.

mod crew;
mod jobs;
pub mod limits;
mod load;
pub mod memory;
mod pattern;
mod peer;
mod placement;
pub mod stats;

pub use crew::Latency;
pub use load::{Load, Sample, Shape, Traffic};
pub use peer::Peer;
pub use placement::{Cpus, Layout, Placement};
