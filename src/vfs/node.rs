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
    stats::{records::PendingRecord, totals},
    sys::{
        atomic::{AtomicUsize, RelaxedAtomic},
        ftrace::HookRef,
        sync::{new_mutex, Guard, Mutex, Sleep, WaitChannel, WaitQueue},
    },
};
use core::num::NonZeroU32;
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

/// Does the job of `inode->i_pipe`: it leads each open of one inode or device to the same pipe.
#[pin_data]
pub(crate) struct Node {
    kind: Kind,
    origin: Origin,
    /// Whether its latest pipe is a bulk pipe, for `stat`.
    is_bulk: RelaxedAtomic,
    #[pin]
    open: Mutex<Option<LivePipe>>,
    /// `r_counter` and `w_counter`: the opens so far in each role. Written under the lock.
    opens: [AtomicUsize; 2],
    /// The opens that wait for a partner.
    #[pin]
    openers: WaitQueue,
}

/// What a node has from its first open to its last close.
struct LivePipe {
    pipe: Arc<Pipe>,
    /// Keeps the calls that need the hooks working, whatever `takeover` is set to.
    hooks: Option<HookRef>,
    record: Option<KBox<PendingRecord>>,
}

/// One file's part in a pipe's count of readers or writers. Dropping it is `pipe_release`.
pub(crate) struct Attachment {
    node: Arc<Node>,
    pub(super) pipe: Arc<Pipe>,
    pub(super) access: Access,
    pub(super) kind: Kind,
    has_record: bool,
    /// `file->f_pipe`: the partner's [`Node::counter`] at that time, if this open found no partner.
    partner_counter: Option<NonZeroU32>,
}

impl LivePipe {
    fn new(origin: Origin, bulk: bool) -> Result<Self> {
        static LAST_ID: AtomicUsize = AtomicUsize::new(0);
        let pipe = Pipe::new(LAST_ID.add_return_relaxed(1), origin, bulk);
        let pipe = Arc::pin_init(pipe, GFP_KERNEL_ACCOUNT)?;
        totals::insert(&pipe)?;
        Ok(Self {
            pipe,
            hooks: (origin == Origin::Takeover).then(HookRef::new).flatten(),
            record: PendingRecord::new(),
        })
    }
}

impl Drop for LivePipe {
    fn drop(&mut self) {
        totals::remove(&self.pipe);
        if let Some(record) = &self.record {
            record.finish(Some(&self.pipe));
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

    /// Changes with each open in `role`. It is odd, so that an `Option` of it takes no more room.
    fn counter(&self, role: Role) -> NonZeroU32 {
        NonZeroU32::MIN | ((self.opens(role).load_acquire() as u32) << 1)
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
            empty => empty.insert(LivePipe::new(self.origin, bulk)?),
        };
        let (pipe, has_record) = (open.pipe.clone(), open.record.is_some());
        self.is_bulk.set(pipe.is_bulk().into());
        for &role in access.roles() {
            pipe.attach(role);
            self.opens(role)
                .store_release(self.opens(role).load().wrapping_add(1));
        }
        let partner_counter = missing.map(|role| self.counter(role));
        drop(slot);
        if self.kind == Kind::Fifo {
            self.openers.wake_all();
        }

        if let Some(role) = missing.filter(|_| wait) {
            // As in `wait_for_partner`, one that has closed again still counts.
            let has_partner = || self.partner_has_opened(role, partner_counter);
            while !has_partner() {
                if let Err(error) = self.openers.sleep(Sleep::Interruptible, has_partner) {
                    // Under the lock, so that no partner's open can have relied on this one.
                    let slot = self.open.lock();
                    if !has_partner() {
                        detach(slot, &pipe, access, false);
                        return Err(error);
                    }
                }
            }
        }
        Ok(Attachment {
            kind: self.kind,
            node: self,
            pipe,
            access,
            has_record,
            partner_counter,
        })
    }

    fn partner_has_opened(&self, partner: Role, counter_at_open: Option<NonZeroU32>) -> bool {
        counter_at_open != Some(self.counter(partner))
    }
}

/// `pipe_release`, or without `hang_up` the error path of `fifo_open`.
fn detach(mut slot: Guard<'_, Option<LivePipe>>, pipe: &Pipe, access: Access, hang_up: bool) {
    access.roles().iter().for_each(|&role| pipe.detach(role));
    match (pipe.has(Role::Reader), pipe.has(Role::Writer)) {
        (false, false) => {
            let open = slot.take();
            // In this order, since the second looks into the pipe.
            drop((slot, open));
        }
        (true, false) | (false, true) if hang_up => pipe.hang_up(),
        _ => {}
    }
}

impl Attachment {
    /// Keeps the hooks until the pipe's last close.
    pub(super) fn keep_hooks(&self) {
        if self.pipe.origin() == Origin::Explicit {
            if let Some(open) = &mut *self.node.open.lock() {
                open.hooks = open.hooks.take().or_else(HookRef::new);
            }
        }
    }

    /// Notes that the current task has moved data, when `jiffies` had this value.
    pub(super) fn note_use(&self, role: Role, jiffies: usize) {
        self.pipe.touch(jiffies);
        if self.has_record {
            let mut open = self.node.open.lock();
            if let Some(record) = open.as_mut().and_then(|open| open.record.as_mut()) {
                record.note_user(role);
            }
        }
    }

    /// Whether a file in the `partner` role has been open at any time since this one was.
    pub(super) fn partner_has_opened(&self, partner: Role) -> bool {
        self.node.partner_has_opened(partner, self.partner_counter)
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        detach(self.node.open.lock(), &self.pipe, self.access, true);
    }
}
