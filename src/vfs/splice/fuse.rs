// SPDX-License-Identifier: GPL-2.0

//! The one thing that a FUSE reply needs of a pipe that copies.
//!
//! libfuse gives a reply's header to `vmsplice`, splices the data behind it, and only then lowers
//! the header's length if the file was short. A copy of the header misses that. The kernel would
//! refuse the reply, and its client would wait for ever.

use crate::sys::mm::PipeBuffer;
use kernel::prelude::*;

/// The size of `struct fuse_out_header`, which begins with the reply's length.
const HEADER_LEN: usize = 16;

/// Lowers the length in `header`, if that is a copy of a spliced page, to the `len` that is being spliced.
pub(super) fn correct_length(header: &mut PipeBuffer, len: usize) -> Result {
    if !header.is_copy() || header.can_merge() || header.len() < HEADER_LEN || len < HEADER_LEN {
        return Ok(());
    }
    match u32::from_ne_bytes(header.front()?) as usize > len {
        true => header.replace_front(&(len as u32).to_ne_bytes()),
        false => Ok(()),
    }
}
