// SPDX-License-Identifier: GPL-2.0

//! `BSDPIPE_WATCH`: a record of each pipe that a process's descendants make, for `bsdpipe run --report`.
//!
//! Looking at `/proc` now and then would miss short-lived pipes, and every pipe's last bytes.

use crate::{
    pipe::{self, Pipe, Role},
    platform::{Resource, Usage},
    sys::{
        atomic::AtomicUsize,
        sync::{new_mutex, Mutex, RcuBox},
        task::{self, Capability, Privileges},
        uapi::{self, bsdpipe_record as Record},
    },
};
use kernel::{
    pid_namespace::PidNamespace,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{aref::ARef, new_spinlock, Arc, SpinLock},
    task::Task,
};

const MAX_RECORDS: usize = uapi::BSDPIPE_MAX_RECORDS as usize;
const MAX_LOGS_PER_USER: usize = 256;

/// How many generations up a process with a log is looked for.
const MAX_DEPTH: usize = 256;

/// The logs, by their owner's [`task::process_key`]. Everyone's `pipe` may look here, so it is a
/// spinlock, whose holder cannot be preempted.
type Logs = SpinLock<RBTree<usize, Arc<Log>>>;
static LOGS: RcuBox<Pin<KBox<Logs>>> = RcuBox::new();

/// How many there are. While there is none, making a pipe does not take that lock.
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// While this lives, a process can ask for a log.
pub(crate) struct Registration(());

pub(crate) fn register() -> Result<Registration> {
    let logs = KBox::pin_init(new_spinlock!(RBTree::new()), GFP_KERNEL)?;
    LOGS.replace(Some(KBox::new(logs, GFP_KERNEL)?));
    Ok(Registration(()))
}

impl Drop for Registration {
    fn drop(&mut self) {
        LOGS.replace(None);
    }
}

#[pin_data]
struct Log {
    /// The owner's; `None` if it has `CAP_SYS_PTRACE`.
    privileges: Option<Privileges>,
    namespace: ARef<PidNamespace>,
    missed: AtomicUsize,
    #[pin]
    queue: Mutex<Queue>,
}

/// A circular buffer that grows, with the number of records that have ever been added and taken.
#[derive(Default)]
struct Queue {
    records: KVVec<Record>,
    added: usize,
    taken: usize,
}

impl Log {
    /// Whether the owner may learn what the current task does, much as `ptrace_may_access` decides.
    fn may_see_current(&self) -> bool {
        (self.privileges).is_none_or(|owner| owner.include(Privileges::current()))
    }

    fn add(&self, record: Record) {
        let queue = &mut *self.queue.lock();
        let (index, flags) = (queue.added % MAX_RECORDS, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
        let has_room = queue.added - queue.taken < MAX_RECORDS
            && (index < queue.records.len() || queue.records.push(record, flags).is_ok());
        match queue.records.get_mut(index).filter(|_| has_room) {
            Some(place) => (*place, queue.added) = (record, queue.added + 1),
            None => _ = self.missed.add_return_relaxed(1),
        }
    }
}

/// A process's hold on its log. Once this is dropped, new pipes leave no record there.
pub(crate) struct LogOwner {
    log: Arc<Log>,
    task: ARef<Task>,
    usage: Usage,
}

impl LogOwner {
    /// Starts a log for the current process.
    pub(crate) fn new() -> Result<Self> {
        let task = ARef::<Task>::from(&**current!());
        let (namespace, usage) = (task.get_pid_ns().ok_or(ESRCH)?, Usage::current()?);
        let log = pin_init!(Log {
            privileges: (!task::capable_noaudit(Capability::SysPtrace)).then(Privileges::current),
            namespace,
            missed: AtomicUsize::new(0),
            queue <- new_mutex!(Queue::default(), c"bsdpipe::log"),
        });
        let log = Arc::pin_init(log, GFP_KERNEL_ACCOUNT)?;
        let key = task::process_key(&task);
        let node = RBTreeNode::new(key, log.clone(), GFP_KERNEL_ACCOUNT)?;
        let is_allowed = usage.account(Resource::Logs, 0, 1) <= MAX_LOGS_PER_USER;
        let is_listed = LOGS.read(|logs, _| {
            let mut logs = logs.lock();
            is_allowed && logs.get(&key).is_none() && logs.insert(node).is_none()
        });
        if is_listed != Some(true) {
            usage.account(Resource::Logs, 1, 0);
            return Err(if is_allowed { EBUSY } else { ENFILE });
        }
        COUNT.add_return_relaxed(1);
        Ok(Self { log, task, usage })
    }

    /// Gives `deliver` the oldest record, and forgets that if it succeeds. Says whether there was one.
    pub(crate) fn take(&self, deliver: impl FnOnce(&Record) -> Result) -> Result<bool> {
        let queue = self.log.queue.lock();
        let (next, is_empty) = (queue.taken, queue.taken == queue.added);
        let Some(&record) = queue.records.get(next % MAX_RECORDS).filter(|_| !is_empty) else {
            return Ok(false);
        };
        // A page fault in the copy must not hold up the job's `close`.
        drop(queue);
        deliver(&record)?;
        let mut queue = self.log.queue.lock();
        queue.taken = queue.taken.max(next + 1);
        Ok(true)
    }

    /// How many pipes have left no record.
    pub(crate) fn missed(&self) -> usize {
        self.log.missed.load()
    }
}

impl Drop for LogOwner {
    fn drop(&mut self) {
        LOGS.read(|logs, _| logs.lock().remove(&task::process_key(&self.task)));
        COUNT.add_return_relaxed(usize::MAX);
        self.usage.account(Resource::Logs, 1, 0);
        // A pipe that outlasts the job keeps the log. It is left with no memory, and counts as full.
        *self.log.queue.lock() = Queue {
            added: MAX_RECORDS,
            ..Queue::default()
        };
    }
}

/// The record of an open pipe, while that is being filled in.
pub(crate) struct PendingRecord {
    log: Arc<Log>,
    record: Record,
}

impl PendingRecord {
    /// For a pipe that the current task is making, if one of its ancestors has a log.
    pub(crate) fn new() -> Option<KBox<Self>> {
        if COUNT.load() == 0 {
            return None;
        }
        let log = LOGS.read(|logs, rcu| {
            let (logs, mut ancestors) = (logs.lock(), task::ancestors(rcu).take(MAX_DEPTH));
            ancestors.find_map(|task| logs.get(&task::process_key(task)).cloned())
        })??;
        let mut this = Self {
            log: log.clone(),
            record: Record::default(),
        };
        this.record.maker = task::current_process(&log.namespace);
        let this = log
            .may_see_current()
            .then(|| KBox::new(this, GFP_KERNEL_ACCOUNT).ok());
        if !matches!(this, Some(Some(_))) {
            log.missed.add_return_relaxed(1);
        }
        this?
    }

    /// Notes that the current task has used the pipe, unless it is hidden from the log's owner.
    pub(crate) fn note_user(&mut self, role: Role) {
        let process = task::current_process(&self.log.namespace);
        match role {
            _ if process.pid == 0 || !self.log.may_see_current() => {}
            Role::Reader => self.record.reader = process,
            Role::Writer => self.record.writer = process,
        }
    }

    /// Adds the record to the log, after the last close of `pipe`. `None` stands for one that could
    /// not be made.
    pub(crate) fn finish(&self, pipe: Option<&Pipe>) {
        let mut record = Record {
            flags: uapi::BSDPIPE_REFUSED,
            ..self.record
        };
        if let Some(pipe) = pipe {
            record.flags = u32::from(pipe.is_bulk()) * uapi::BSDPIPE_BULK;
            pipe::status(pipe, |name, value| match name {
                "id" => record.id = value as u64,
                "ring_bytes" => record.ring_bytes = value as u64,
                "direct_bytes" => record.direct_bytes = value as u64,
                "page_bytes" => record.page_bytes = value as u64,
                "read_wait_ms" => record.read_wait_ms = value as u64,
                "write_wait_ms" => record.write_wait_ms = value as u64,
                _ => {}
            });
        }
        self.log.add(record);
    }
}
