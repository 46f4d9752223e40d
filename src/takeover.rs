// SPDX-License-Identifier: GPL-2.0

//! Takeover: the kernel's own calls make bsdpipes, and work on them.
//!
//! This file is the `takeover` parameter, which installs the hooks. [`calls`] is what a hooked call
//! does, and [`choice`] decides who gets which kind of pipe, with the help of the [`rules`].

mod calls;
mod choice;
mod early_opens;
mod rules;

use self::choice::{MODE, OFF};
use crate::{
    frontends::pairs::Control,
    sys::{
        ftrace::{pipe_limits, HookRef, PipeHooks, IS_TESTED},
        param::{module_param, Param, ParamOps},
        sync::GlobalMutex,
    },
};
use core::fmt;
use kernel::{prelude::*, sync::Arc};

module_param! {
    "takeover", 0o644, SWITCH: Switch = Switch,
    "Who gets bsdpipes from the kernel's own calls: off (default), launched or all"
}
module_param! {
    "takeover_force", 0o644, FORCE: Param = Param::number(0, 0..=1),
    "Allow takeover on a kernel that it was not tested with: 0 (default) or 1"
}

struct Hooks {
    /// Held unless the mode is `off`. Pipes hold references too, so the hooks may outlast this one.
    reference: Option<HookRef>,
    hooks: PipeHooks<Control>,
}

/// Set while the module is registered. The mode changes under this lock.
static HOOKS: GlobalMutex<Option<Hooks>> = GlobalMutex::new(None);

impl Hooks {
    fn switch_to(&mut self, mode: usize) -> Result {
        if mode == MODE.get() {
            return Ok(());
        }
        if mode != OFF && !IS_TESTED && FORCE.get() == 0 {
            pr_err!("takeover was not tested with this kernel; takeover_force=1 allows it\n");
            return Err(EPERM);
        }
        self.reference = match mode {
            OFF => None,
            _ => Some(HookRef::new().map_or_else(|| self.install(), Ok)?),
        };
        MODE.store(mode);
        pr_info!("takeover={}\n", *choice::MODES.get(mode).ok_or(EINVAL)?);
        Ok(())
    }

    fn install(&self) -> Result<HookRef> {
        pipe_limits::find_settings()?;
        early_opens::reset();
        self.hooks.install().inspect(|_| early_opens::wait())
    }
}

struct Switch;

impl ParamOps for Switch {
    fn set(&self, text: &CStr) -> Result {
        let mode = MODE.parse(text)?;
        match &mut *HOOKS.lock() {
            Some(hooks) => hooks.switch_to(mode)?,
            // It is an option of the load, which `register` puts into effect.
            None => MODE.store(mode),
        }
        Ok(())
    }

    fn show(&self, out: &mut impl fmt::Write) -> fmt::Result {
        MODE.show(out)
    }
}

/// While this lives, the mode is in effect.
pub(crate) struct Takeover(());

/// Pipes may be made from then on, so a load must not fail after this.
pub(crate) fn register(control: Arc<Control>) -> Result<Takeover> {
    let mut slot = HOOKS.lock();
    let mut hooks = Hooks {
        reference: None,
        hooks: PipeHooks::new(control)?,
    };
    let mode = MODE.get();
    MODE.store(OFF);
    hooks.switch_to(mode)?;
    *slot = Some(hooks);
    Ok(Takeover(()))
}

impl Drop for Takeover {
    fn drop(&mut self) {
        let hooks = HOOKS.lock().take();
        drop(hooks);
    }
}
