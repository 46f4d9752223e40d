// SPDX-License-Identifier: GPL-2.0

//! What is opened, and the rules for opening it.
//!
//! A numbered device, a named FIFO and a pair each have a node. Its pipe lasts from the first open
//! to the last close.
//!
//! Under a node's lock, the locks in [`crate::stats`] are taken, and never one of a pipe's.

use crate::{
    pipe::{Origin, Pipe, Role},
    platform::params,
    stats::{totals, watch::Watched},
    sys::{
        atomic::{AtomicUsize, RelaxedAtomic},
        ftrace::HookRef,
        sync::{new_mutex, Mutex, Sleep, WaitChannel, WaitQueue},
    },
};
use kernel::{prelude::*, sync::Arc};

/// The roles that an open file plays.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    Both,
}

impl Access {
    pub(super) fn roles(self) -> &'static [Role] {
        match self {
            Self::Read => &[Role::Reader],
            Self::Write => &[Role::Writer],
            Self::Both => &[Role::Reader, Role::Writer],
        }
    }
}

/// Whose rules a node opens by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A FIFO's: an open waits for a partner.
    Fifo,
    /// An anonymous pipe's: an open never waits.
    Pair,
}

/// Something that can be opened to reach a pipe.
#[pin_data]
pub(crate) struct Node {
    kind: Kind,
    origin: Origin,
    /// Whether its latest pipe is a bulk pipe, for `stat`.
    is_bulk: RelaxedAtomic,
    #[pin]
    open: Mutex<Option<Open>>,
    /// How many files have ever been opened in each role. Written under the lock.
    opens: [AtomicUsize; 2],
    /// The opens that wait for a partner.
    #[pin]
    openers: WaitQueue,
}

/// What a node has from its first open to its last close.
struct Open {
    pipe: Arc<Pipe>,
    /// Keeps the calls that need the hooks working, whatever `takeover` is set to.
    hooks: Option<HookRef>,
    watched: Option<KBox<Watched>>,
}

/// An open file's hold on a pipe. Dropping it is the close.
pub(crate) struct Attachment {
    node: Arc<Node>,
    pub(super) pipe: Arc<Pipe>,
    pub(super) access: Access,
    pub(super) kind: Kind,
    is_watched: bool,
    /// If the open found no partner: how many had come and gone by then. It wraps, as Linux's count does.
    partners_missed: Option<u32>,
}

impl Open {
    fn new(origin: Origin, bulk: bool) -> Result<Self> {
        static LAST_ID: AtomicUsize = AtomicUsize::new(0);
        let pipe = Pipe::new(LAST_ID.add_return_relaxed(1), origin, bulk);
        let pipe = Arc::pin_init(pipe, GFP_KERNEL_ACCOUNT)?;
        totals::insert(&pipe)?;
        Ok(Self {
            pipe,
            hooks: (origin == Origin::Takeover).then(HookRef::new).flatten(),
            watched: Watched::new(),
        })
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        totals::remove(&self.pipe);
        if let Some(watched) = &self.watched {
            watched.finish(Some(&self.pipe));
        }
    }
}

impl Node {
    pub(crate) fn new(kind: Kind, origin: Origin) -> Result<Arc<Self>> {
        let node = pin_init!(Self {
            kind,
            origin,
            is_bulk: RelaxedAtomic::new(0),
            open <- new_mutex!(None, c"bsdpipe::node"),
            opens: [AtomicUsize::new(0), AtomicUsize::new(0)],
            openers <- WaitQueue::new(WaitChannel::Partner),
        });
        Arc::pin_init(node, GFP_KERNEL_ACCOUNT)
    }

    pub(super) fn block_size(&self) -> u32 {
        params::block_size(self.is_bulk.get() != 0) as u32
    }

    fn opens(&self, role: Role) -> &AtomicUsize {
        &self.opens[role as usize]
    }

    /// Opens the node, and waits for a partner if its rules and `wait` say so.
    pub(crate) fn open(
        self: Arc<Self>,
        access: Access,
        wait: bool,
        bulk: bool,
    ) -> Result<Attachment> {
        let partner = match (self.kind, access) {
            (Kind::Fifo, Access::Read) => Some(Role::Writer),
            (Kind::Fifo, Access::Write) => Some(Role::Reader),
            _ => None,
        };

        let mut slot = self.open.lock();
        let missing =
            partner.filter(|&role| !slot.as_ref().is_some_and(|open| open.pipe.has(role)));
        if missing.is_some() && access == Access::Write && !wait {
            return Err(ENXIO);
        }
        let open = match &mut *slot {
            Some(open) => open,
            empty => empty.insert(Open::new(self.origin, bulk)?),
        };
        let (pipe, is_watched) = (open.pipe.clone(), open.watched.is_some());
        self.is_bulk.set(pipe.is_bulk().into());
        for &role in access.roles() {
            pipe.attach(role);
            self.opens(role)
                .store_release(self.opens(role).load().wrapping_add(1));
        }
        let partners_missed = missing.map(|role| self.opens(role).load() as u32);
        drop(slot);
        if self.kind == Kind::Fifo {
            self.openers.wake_all();
        }

        let attachment = Attachment {
            kind: self.kind,
            node: self,
            pipe,
            access,
            is_watched,
            partners_missed,
        };
        if let Some(role) = missing.filter(|_| wait) {
            // A partner that has closed again still counts.
            while !attachment.has_met(role) {
                attachment
                    .node
                    .openers
                    .sleep(Sleep::Interruptible, || attachment.has_met(role))?;
            }
        }
        Ok(attachment)
    }
}

impl Attachment {
    /// Keeps the hooks until the pipe's last close.
    pub(super) fn keep_hooks(&self) {
        if self.pipe.origin() == Origin::Module {
            if let Some(open) = &mut *self.node.open.lock() {
                open.hooks = open.hooks.take().or_else(HookRef::new);
            }
        }
    }

    /// Notes that the current task has moved data, when `jiffies` had this value.
    pub(super) fn note_use(&self, role: Role, jiffies: usize) {
        self.pipe.touch(jiffies);
        if self.is_watched {
            let mut open = self.node.open.lock();
            if let Some(watched) = open.as_mut().and_then(|open| open.watched.as_mut()) {
                watched.note_user(role);
            }
        }
    }

    /// Whether a file in the `partner` role has been open at any time since this one was.
    pub(super) fn has_met(&self, partner: Role) -> bool {
        self.partners_missed != Some(self.node.opens(partner).load_acquire() as u32)
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let mut slot = self.node.open.lock();
        for &role in self.access.roles() {
            self.pipe.detach(role);
        }
        match (self.pipe.has(Role::Reader), self.pipe.has(Role::Writer)) {
            (true, true) => {}
            (false, false) => {
                let open = slot.take();
                // In this order, since the second looks into the pipe.
                drop((slot, open));
            }
            _ => self.pipe.hang_up(),
        }
    }
}
