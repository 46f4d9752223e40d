// SPDX-License-Identifier: GPL-2.0

//! The `takeover` parameter, with which the kernel's own calls make bsdpipes and work on them.

use super::pairs::Control;
use crate::{
    pipe::Origin,
    sys::{
        self, global_mutex, module_param, uapi, Fifo, Hooks, Opener, Param, PipeCalls, Position,
        SourceFile, Tasks,
    },
    vfs::{calls, is_marked_bulk, Claim, End},
};
use core::ffi::CStr;
use kernel::{
    fs::{File, LocalFile},
    prelude::*,
    sync::{aref::ARef, Arc},
};

const MODES: [&CStr; 3] = [c"off", c"launched", c"all"];
const OFF: usize = 0;
const LAUNCHED: usize = 1;

module_param! {
    MODE, "takeover", 0o644, Param::name(&MODES).with_setter(set_mode),
    "Who gets bsdpipes from the kernel's own calls: off (default), launched or all"
}
module_param! {
    FORCE, "takeover_force", 0o644, Param::number(0, 0..=1),
    "Allow takeover on a kernel that it was not tested with: 0 (default) or 1"
}

global_mutex! {
    /// Set while the module is registered. The mode changes under this lock.
    static HOOKS: Option<Hooks<Control>> = None;
}

/// Puts the mode into effect, now and whenever it is set. Pipes may be made from then on, so a load
/// must not fail after this.
pub(crate) fn register(control: Arc<Control>) -> Result<Takeover> {
    let mut slot = HOOKS.lock();
    let (mut hooks, mode) = (Hooks::new(control)?, MODE.get());
    MODE.store(OFF);
    switch(&mut hooks, mode)?;
    *slot = Some(hooks);
    Ok(Takeover(()))
}

pub(crate) struct Takeover(());

impl Drop for Takeover {
    fn drop(&mut self) {
        let hooks = HOOKS.lock().take();
        drop(hooks);
    }
}

fn set_mode(mode: usize) -> Result {
    match &mut *HOOKS.lock() {
        Some(hooks) => switch(hooks, mode)?,
        None => MODE.store(mode),
    }
    Ok(())
}

fn switch(hooks: &mut Hooks<Control>, mode: usize) -> Result {
    if mode == MODE.get() {
        return Ok(());
    }
    if mode == OFF {
        hooks.disable();
    } else if sys::IS_TESTED || FORCE.get() != 0 {
        hooks.enable(Tasks {
            required: match mode {
                LAUNCHED => uapi::BSDPIPE_PER_LAUNCHED,
                _ => 0,
            },
            barred: uapi::BSDPIPE_PER_LINUX,
        })?;
    } else {
        pr_err!("takeover was not tested with this kernel; takeover_force=1 allows it\n");
        return Err(EPERM);
    }
    MODE.store(mode);
    pr_info!("takeover={}\n", *MODES.get(mode).ok_or(EINVAL)?);
    Ok(())
}

impl PipeCalls for Control {
    type File = End;
    type Guard = Claim;

    fn pipe(&self, flags: u32) -> Result<[ARef<File>; 2]> {
        let bulk = if is_marked_bulk() {
            uapi::BSDPIPE_BULK
        } else {
            0
        };
        self.make_pair(flags | bulk, Origin::Takeover)
    }

    fn open_fifo(fifo: &Fifo, flags: u32, is_chosen: bool) -> Result<Opener<End, Claim>> {
        calls::open_fifo(fifo, flags, is_chosen)
    }

    fn pipe_size(end: &End, size: Option<u32>) -> Result<usize> {
        calls::pipe_size(end, size)
    }

    fn splice(from: Position<'_>, to: Position<'_>, len: usize, flags: u32) -> Result<usize> {
        calls::splice(from, to, len, flags)
    }

    fn tee(from: &LocalFile, to: &LocalFile, len: usize, flags: u32) -> Result<usize> {
        calls::tee(from, to, len, flags)
    }

    fn vmsplice(file: &LocalFile, address: u64, count: u64, flags: u32) -> Result<usize> {
        calls::vmsplice(file, address, count, flags)
    }

    fn sendfile(from: SourceFile<'_>, to: &LocalFile, len: usize) -> Result<usize> {
        calls::sendfile(from, to, len)
    }
}
