// SPDX-License-Identifier: GPL-2.0

//! Where the preload libraries are.
//!
//! The command may change its user or directory, or close every descriptor, and its children must
//! still load a library. So each needs an absolute path, and one that everyone can read is best. A
//! package installs it at one; otherwise the launcher writes out the copy that it carries.

use std::fs::{self, File, Permissions};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, process};

use anyhow::{Result, bail};

use super::place;

/// A library for `LD_PRELOAD`.
#[derive(Clone, Copy)]
pub struct Library {
    stem: &'static str,
    image: &'static [u8],
}

/// Stands in for `pipe` and its kin, while takeover is off.
pub const PRELOAD: Library = Library {
    stem: "libbsdpipe_preload",
    image: include_bytes!(env!("PRELOAD_LIBRARY")),
};

/// Serves `--buffer`, in every mode.
pub const EXTRAS: Library = Library {
    stem: "libbsdpipe_extras",
    image: include_bytes!(env!("EXTRAS_LIBRARY")),
};

impl Library {
    pub fn locate(self) -> Result<PathBuf> {
        if let Some(path) = self.installed() {
            return Ok(path);
        }
        let mut failures = String::new();
        for directory in place::for_copies() {
            match self.copy_in(&directory) {
                Ok(path) => return Ok(path),
                Err(error) => failures += &format!("\n  {}: {error}", place::show(&directory)),
            }
        }
        bail!(
            "no place for the preload library that other users cannot write to:{failures}\n\
             Set HOME to a folder that only you can write to, or run `bsdpipe library` once as root."
        )
    }

    /// Whether an entry of `LD_PRELOAD` is some version of this library.
    pub fn is_named_by(self, entry: &[u8]) -> bool {
        let name = entry.rsplit(|&byte| byte == b'/').next();
        name.is_some_and(|name| name.starts_with(self.stem.as_bytes()))
    }

    /// `PREFIX/lib/bsdpipe/STEM.so`, when this is `PREFIX/bin/bsdpipe`.
    fn installed(self) -> Option<PathBuf> {
        let program = env::current_exe().ok()?;
        let path = program
            .parent()?
            .parent()?
            .join(format!("lib/bsdpipe/{}.so", self.stem));
        (place::check(&path).is_ok() && place::is_public(&path)).then_some(path)
    }

    /// Finds the copy in `directory`, where root may have put it, or else writes it.
    fn copy_in(self, directory: &Path) -> Result<PathBuf> {
        // Named by content, so that an upgrade leaves running commands the library that they began with.
        let mut hasher = DefaultHasher::new();
        hasher.write(self.image);
        let path = directory.join(format!("{}-{:016x}.so", self.stem, hasher.finish()));
        if place::check(&path).is_ok() && fs::read(&path).is_ok_and(|found| found == self.image) {
            return Ok(path);
        }
        place::make(directory)?;
        // Another launcher may be here too, and must never load half a file.
        let draft = path.with_extension(process::id().to_string());
        self.write_for_all_to_read(&draft)
            .and_then(|()| fs::rename(&draft, &path))
            .inspect_err(|_| drop(fs::remove_file(&draft)))?;
        Ok(path)
    }

    fn write_for_all_to_read(self, path: &Path) -> io::Result<()> {
        // The mode is given twice, as the umask may be too wide or too narrow.
        let mut file = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o644)
            .open(path)?;
        file.set_permissions(Permissions::from_mode(0o644))?;
        file.write_all(self.image)
    }
}
