// SPDX-License-Identifier: GPL-2.0

//! What is opened, and the rules for opening it.
//!
//! A numbered device, a named FIFO and a pair each have a node. Its pipe lasts from the first open
//! to the last close.
//!
//! A node's lock is never held together with one of a pipe's.

use crate::{
    pipe::{Pipe, Role},
    policy,
    sys::{new_mutex, Mutex, SigioRequest, Sleep, Tend, Tended, WaitQueue, Word},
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
    pub(crate) fn roles(self) -> &'static [Role] {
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
    #[pin]
    pipe: Mutex<Option<Arc<Tended<Pipe>>>>,
    /// How many files have ever been opened in each role. Written under the lock.
    opens: [Word; 2],
    /// The opens that wait for a partner.
    #[pin]
    lonely: WaitQueue,
}

/// An open file's hold on a pipe. Dropping it is the close.
pub(crate) struct Attachment {
    node: Arc<Node>,
    pub(crate) pipe: Arc<Tended<Pipe>>,
    pub(crate) access: Access,
    /// If the open found no partner: how many had come and gone by then.
    partners_missed: Option<usize>,
}

impl Tend for Pipe {
    const PERIOD_MS: usize = policy::IDLE_MS;

    fn tend(&self) -> bool {
        self.release_if_idle()
    }
}

fn new_pipe() -> Result<Arc<Tended<Pipe>>> {
    static PIPES_MADE: Word = Word::new(0);
    Arc::pin_init(
        Tended::new(Pipe::new(PIPES_MADE.add(1))?),
        GFP_KERNEL_ACCOUNT,
    )
}

impl Node {
    pub(crate) fn new(kind: Kind) -> Result<Arc<Self>> {
        let node = pin_init!(Self {
            kind,
            pipe <- new_mutex!(None, c"bsdpipe::node"),
            opens: [Word::new(0), Word::new(0)],
            lonely <- WaitQueue::new(0),
        });
        Arc::pin_init(node, GFP_KERNEL_ACCOUNT)
    }

    fn opens(&self, role: Role) -> &Word {
        &self.opens[role as usize]
    }

    /// Opens the node, and waits for a partner if its rules and `wait` say so.
    pub(crate) fn open(self: Arc<Self>, access: Access, wait: bool) -> Result<Attachment> {
        let partner = match (self.kind, access) {
            (Kind::Fifo, Access::Read) => Some(Role::Writer),
            (Kind::Fifo, Access::Write) => Some(Role::Reader),
            _ => None,
        };

        let mut slot = self.pipe.lock();
        let missing = partner.filter(|&role| !slot.as_ref().is_some_and(|pipe| pipe.has(role)));
        if missing.is_some() && access == Access::Write && !wait {
            return Err(ENXIO);
        }
        let pipe = match &*slot {
            Some(pipe) => pipe.clone(),
            None => slot.insert(new_pipe()?).clone(),
        };
        for &role in access.roles() {
            pipe.attach(role);
            self.opens(role)
                .release(self.opens(role).get().wrapping_add(1));
        }
        let partners_missed = missing.map(|role| self.opens(role).get());
        drop(slot);
        self.lonely.wake_all();

        let attachment = Attachment {
            node: self,
            pipe,
            access,
            partners_missed,
        };
        if let Some(role) = missing.filter(|_| wait) {
            // A partner that has closed again still counts.
            while !attachment.has_met(role) {
                attachment
                    .node
                    .lonely
                    .sleep(Sleep::Interruptibly, || attachment.has_met(role))?;
            }
        }
        Ok(attachment)
    }
}

impl Attachment {
    /// Turns `SIGIO` on in each of its roles, or off.
    pub(crate) fn set_sigio(&self, mut request: SigioRequest) -> Result {
        // One flag in the file tells the last close to leave both lists, so they change together.
        let _one_at_a_time = self.node.pipe.lock();
        let roles = self.access.roles();
        let apply = |request: &SigioRequest| {
            roles
                .iter()
                .try_for_each(|&role| self.pipe.sigio(role).apply(request))
        };
        apply(&request).or_else(|error| {
            request.retract();
            apply(&request).and(Err(error))
        })
    }

    /// Whether a file in the `partner` role has been open at any time since this one was.
    pub(crate) fn has_met(&self, partner: Role) -> bool {
        self.partners_missed != Some(self.node.opens(partner).acquire())
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let mut slot = self.node.pipe.lock();
        for &role in self.access.roles() {
            self.pipe.detach(role);
        }
        match (self.pipe.has(Role::Reader), self.pipe.has(Role::Writer)) {
            (true, true) => {}
            (false, false) => *slot = None,
            _ => self.pipe.hang_up(),
        }
    }
}
