// SPDX-License-Identifier: GPL-2.0

//! The raw ABI, for tests that must make calls which the `bsdpipe` library would not.

#![expect(non_camel_case_types, reason = "the names are C's")]

include!(concat!(env!("OUT_DIR"), "/abi.rs"));
