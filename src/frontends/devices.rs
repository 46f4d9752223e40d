// SPDX-License-Identifier: GPL-2.0

//! `/dev/bsdpipe0` and its siblings, each of which opens as a FIFO does.

use crate::{
    platform::params,
    sys::{
        fs::{CharDevices, Chrdev, FileOperations},
        sync::GlobalMutex,
    },
    vfs::{End, Node},
};
use kernel::{prelude::*, sync::Arc};

/// By minor number.
static NODES: GlobalMutex<KVec<Arc<Node>>> = GlobalMutex::new(KVec::new());

/// The devices, registered.
pub(crate) struct Devices {
    _registration: CharDevices,
}

impl Chrdev for Devices {
    type File = End;

    const NAME: &'static CStr = c"bsdpipe";
    const MINORS: u32 = params::MAX_NODES as u32;

    fn node(minor: u32) -> Option<Arc<Node>> {
        NODES.lock().get(minor as usize).cloned()
    }
}

pub(crate) fn register() -> Result<Devices> {
    let mut nodes = KVec::with_capacity(params::nodes(), GFP_KERNEL)?;
    for _ in 0..params::nodes() {
        nodes.push(End::mknod()?, GFP_KERNEL)?;
    }
    let _registration = CharDevices::register::<Devices>(nodes.len() as u32)?;
    *NODES.lock() = nodes;
    Ok(Devices { _registration })
}

impl Drop for Devices {
    fn drop(&mut self) {
        *NODES.lock() = KVec::new();
    }
}
