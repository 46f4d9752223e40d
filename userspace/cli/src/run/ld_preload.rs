// SPDX-License-Identifier: GPL-2.0

//! The launcher's entries in `LD_PRELOAD`. The user's own entries stay as written.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::library::Library;

const VARIABLE: &str = "LD_PRELOAD";

/// Has children load `library`.
///
/// # Safety
///
/// The process has one thread.
pub unsafe fn add(library: Library) -> anyhow::Result<()> {
    let old = env::var_os(VARIABLE).unwrap_or_default();
    let list = with_library(&old, library, &library.locate()?);
    // SAFETY: No other thread reads the environment.
    unsafe { env::set_var(VARIABLE, list) };
    Ok(())
}

/// Spares children the library that an outer launcher added.
///
/// # Safety
///
/// The process has one thread.
pub unsafe fn remove(library: Library) {
    let old = env::var_os(VARIABLE).unwrap_or_default();
    let new = without_library(&old, library);
    // SAFETY: No other thread reads the environment.
    unsafe {
        match new {
            _ if new == old => {}
            _ if new.is_empty() => env::remove_var(VARIABLE),
            _ => env::set_var(VARIABLE, new),
        }
    }
}

fn is_separator(byte: &u8) -> bool {
    b": ".contains(byte)
}

fn without_library(preload: &OsStr, library: Library) -> OsString {
    let mut list = Vec::new();
    for entry in preload.as_bytes().split_inclusive(is_separator) {
        if !library.is_named_by(entry) {
            list.extend(entry);
        } else if !entry.last().is_some_and(is_separator) {
            // The separator that was added with it.
            list.pop();
        }
    }
    OsStr::from_bytes(&list).into()
}

/// Puts `library` at the end of `preload`, in place of any that an outer launcher put there.
/// Coming last, it lets the user's libraries see every call first.
fn with_library(preload: &OsStr, library: Library, path: &Path) -> OsString {
    let mut list = without_library(preload, library);
    if list
        .as_bytes()
        .last()
        .is_some_and(|byte| !is_separator(byte))
    {
        list.push(":");
    }
    list.push(path);
    list
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::library::PRELOAD;

    const OURS: &str = "/usr/lib/bsdpipe/libbsdpipe_preload.so";

    fn added_to(preload: &str) -> String {
        with_library(preload.as_ref(), PRELOAD, OURS.as_ref())
            .into_string()
            .unwrap()
    }

    #[test]
    fn the_users_libraries_stay_first_and_as_written() {
        assert_eq!(added_to(""), OURS);
        assert_eq!(added_to("a.so /b/c.so"), format!("a.so /b/c.so:{OURS}"));
        assert_eq!(added_to("a.so:"), format!("a.so:{OURS}"));
    }

    #[test]
    fn an_outer_launchers_library_is_replaced() {
        assert_eq!(added_to(OURS), OURS);
        let outer = "a.so:/run/bsdpipe/libbsdpipe_preload-12ab.so b.so";
        assert_eq!(added_to(outer), format!("a.so:b.so:{OURS}"));
    }

    #[test]
    fn removing_it_gives_back_the_users_list() {
        for list in ["", "a.so", "a.so /b/c.so"] {
            assert_eq!(without_library(added_to(list).as_ref(), PRELOAD), list);
        }
    }

    #[test]
    fn a_directory_of_the_same_name_is_not_the_library() {
        let other = "/libbsdpipe_preload/other.so";
        assert_eq!(added_to(other), format!("{other}:{OURS}"));
    }
}
