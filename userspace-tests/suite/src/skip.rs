// SPDX-License-Identifier: GPL-2.0

//! Skipping a case that this kernel cannot run. The run fails unless `vm/skips.txt` expects that.

/// The exit status of a skipped case, as in Automake.
pub const SKIPPED: i32 = 77;

/// Ends the case as `ignored` unless the kernel has `feature`. Call it in the case's own process, not in a child.
pub fn require(feature: &str, is_present: bool) {
    if !is_present {
        println!("for want of {feature}");
        std::process::exit(SKIPPED);
    }
}
