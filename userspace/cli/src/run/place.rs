// SPDX-License-Identifier: GPL-2.0

//! Which paths are fit for `LD_PRELOAD`.
//!
//! Every process of the job loads the library by its path, perhaps weeks after the launch. So no
//! other user may be able to write to any step of that path. A sticky bit is not enough: once a
//! cleaner has emptied `/tmp`, anyone can take the name.

use std::env;
use std::fs::{self, DirBuilder, Permissions};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;
use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;

/// Only root can write to these. They come first since all can read them, so root's job may change user.
const SYSTEM_DIRECTORIES: [&str; 2] = ["/var/cache/bsdpipe", "/run/bsdpipe"];
/// A variable, and the directory under its value. `~/.local` and `~/.cache` are often group-writable.
const OWN_DIRECTORIES: [(&str, &str); 2] = [("HOME", ".bsdpipe"), ("XDG_RUNTIME_DIR", "bsdpipe")];

/// The directories that may hold a library's copy, the best first.
pub fn for_copies() -> impl Iterator<Item = PathBuf> {
    let own = OWN_DIRECTORIES.into_iter().filter_map(|(variable, name)| {
        let base = env::var_os(variable).filter(|base| Path::new(base).is_absolute())?;
        Some(fs::canonicalize(base).ok()?.join(name))
    });
    SYSTEM_DIRECTORIES.into_iter().map(PathBuf::from).chain(own)
}

/// Fails, with the cause, unless the loader can load from `path` and no other user can replace it.
pub fn check(path: &Path) -> Result<()> {
    path.ancestors().try_for_each(check_step)?;
    check_loadable(path)
}

/// Makes what is missing of `directory`, for all to read. It fails as [`check`] does.
pub fn make(directory: &Path) -> Result<()> {
    for step in directory.ancestors().collect_vec().into_iter().rev() {
        match DirBuilder::new().mode(0o755).create(step) {
            // The umask may have narrowed it.
            Ok(()) => fs::set_permissions(step, Permissions::from_mode(0o755))?,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error.into()),
        }
        check_step(step)?;
    }
    check_loadable(directory)
}

/// Whether every user can read the file.
pub fn is_public(file: &Path) -> bool {
    let others_may = |path: &Path, permission| {
        fs::metadata(path).is_ok_and(|status| status.mode() & permission != 0)
    };
    let mut directories = file.ancestors().skip(1);
    others_may(file, libc::S_IROTH) && directories.all(|step| others_may(step, libc::S_IXOTH))
}

/// The path, escaped for a message.
pub fn show(path: &Path) -> String {
    escape::text(&path.to_string_lossy())
}

fn check_step(step: &Path) -> Result<()> {
    let status = fs::symlink_metadata(step)?;
    ensure!(!status.is_symlink(), "{} is a symbolic link", show(step));
    // Whoever owns `/` could replace libc. In a user namespace, that is how root's files appear.
    let owner = status.uid();
    ensure!(
        owner == 0 || owner == geteuid().as_raw() || owner == fs::metadata("/")?.uid(),
        "{} belongs to user {owner}",
        show(step)
    );
    // An ACL that lets anyone else write shows in the group's bits.
    ensure!(
        status.mode() & (libc::S_IWGRP | libc::S_IWOTH) == 0,
        "{} can be written by its group or by others",
        show(step)
    );
    Ok(())
}

fn check_loadable(path: &Path) -> Result<()> {
    // The loader splits `LD_PRELOAD` at the first two and expands the third, with no escape.
    let mut bytes = path.as_os_str().as_bytes().iter();
    ensure!(
        !bytes.any(|byte| b": $".contains(byte)),
        "LD_PRELOAD cannot hold a colon, a space or a dollar sign"
    );
    let is_noexec = statvfs(path)?.f_flag.contains(StatVfsMountFlags::NOEXEC);
    ensure!(!is_noexec, "it is mounted noexec");
    Ok(())
}
