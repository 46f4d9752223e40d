// SPDX-License-Identifier: GPL-2.0

//! Hooks on the kernel's functions. [`hook`] is one, [`hook_set`] keeps several installed while they
//! are needed, and [`pipe_calls`] knows the signatures of those in `fs/pipe.c` and `fs/splice.c`.

pub(crate) mod pipe_limits;

mod hook;
mod hook_set;
mod pipe_calls;

pub(crate) use self::{
    hook_set::HookRef,
    pipe_calls::{Fifo, FifoOpen, PipeCalls, PipeHooks, PipeKind, Position, IS_TESTED},
};
