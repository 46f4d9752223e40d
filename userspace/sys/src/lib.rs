// SPDX-License-Identifier: MIT OR Apache-2.0

//! The bsdpipe ABI. `include/uapi/bsdpipe.h` defines and documents it.
//!
//! bindgen's output is checked in, so that a user of the crate needs no libclang. `make format`
//! renews it, and `make lint` fails if it is stale.

#![no_std]
#![expect(missing_docs, non_camel_case_types)]

include!("generated.rs");
