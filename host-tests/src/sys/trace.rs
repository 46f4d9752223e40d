// SPDX-License-Identifier: GPL-2.0

//! Trace events are off.

pub(crate) fn trace(_id: usize, _event: crate::event::Event) {}
