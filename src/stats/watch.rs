// SPDX-License-Identifier: GPL-2.0

//! `BSDPIPE_WATCH`: a record of each pipe that a process's descendants make, for `bsdpipe run --report`.
//!
//! Looking at `/proc` now and then would miss short-lived pipes, and every pipe's last bytes.

use crate::{
    pipe::{self, Pipe, Role},
    sys::{
        atomic::AtomicUsize,
        sync::{new_mutex, GlobalMutex, Mutex},
        task::{self, Capability},
        uapi::{self, bsdpipe_record as Record},
    },
};
use kernel::{
    pid_namespace::PidNamespace,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{aref::ARef, rcu, Arc},
    task::{Kuid, Task},
};

const MAX_RECORDS: usize = uapi::BSDPIPE_MAX_RECORDS as usize;

/// How many generations up a watcher is looked for.
const MAX_DEPTH: usize = 256;

/// By [`task::process_key`].
static WATCHES: GlobalMutex<Option<RBTree<usize, Arc<Watch>>>> = GlobalMutex::new(None);

/// How many there are. While there is none, making a pipe does not take that lock.
static COUNT: AtomicUsize = AtomicUsize::new(0);

#[pin_data]
struct Watch {
    /// Whose pipes it may see; `None` for everyone's.
    user: Option<Kuid>,
    namespace: ARef<PidNamespace>,
    missed: AtomicUsize,
    #[pin]
    log: Mutex<Log>,
}

/// A circular buffer, with the number of records that have ever been added and taken.
#[derive(Default)]
struct Log {
    records: KVVec<Record>,
    added: usize,
    taken: usize,
}

impl Watch {
    fn add(&self, record: Record) {
        let log = &mut *self.log.lock();
        let is_kept = log.added - log.taken < MAX_RECORDS
            && match log.records.get_mut(log.added % MAX_RECORDS) {
                Some(place) => {
                    *place = record;
                    true
                }
                None => log.records.push_within_capacity(record).is_ok(),
            };
        log.added += usize::from(is_kept);
        self.missed.add_return_relaxed((!is_kept).into());
    }
}

/// The watching process's hold on its watch, which ends when this is dropped.
pub(crate) struct Watcher {
    watch: Arc<Watch>,
    task: ARef<Task>,
}

impl Watcher {
    /// Watches the current process's descendants.
    pub(crate) fn new() -> Result<Self> {
        let task = ARef::<Task>::from(&**current!());
        let namespace = task.get_pid_ns().ok_or(ESRCH)?;
        let log = Log {
            records: KVVec::with_capacity(MAX_RECORDS, GFP_KERNEL_ACCOUNT | __GFP_NOWARN)?,
            ..Log::default()
        };
        let watch = pin_init!(Watch {
            user: (!task::capable_noaudit(Capability::SysPtrace)).then(Kuid::current_euid),
            namespace,
            missed: AtomicUsize::new(0),
            log <- new_mutex!(log, c"bsdpipe::log"),
        });
        let watch = Arc::pin_init(watch, GFP_KERNEL_ACCOUNT)?;
        let key = task::process_key(&task);
        let node = RBTreeNode::new(key, watch.clone(), GFP_KERNEL_ACCOUNT)?;
        let mut watches = WATCHES.lock();
        let watches = watches.get_or_insert_with(RBTree::new);
        if watches.get(&key).is_some() {
            return Err(EBUSY);
        }
        watches.insert(node);
        COUNT.add_return_relaxed(1);
        Ok(Self { watch, task })
    }

    /// Gives `deliver` the oldest record, and forgets that if it succeeds. Says whether there was one.
    pub(crate) fn take(&self, deliver: impl FnOnce(&Record) -> Result) -> Result<bool> {
        let log = self.watch.log.lock();
        let (next, is_empty) = (log.taken, log.taken == log.added);
        let Some(&record) = log.records.get(next % MAX_RECORDS).filter(|_| !is_empty) else {
            return Ok(false);
        };
        // A page fault in the copy must not hold up the job's `close`.
        drop(log);
        deliver(&record)?;
        let mut log = self.watch.log.lock();
        log.taken = log.taken.max(next + 1);
        Ok(true)
    }

    /// How many pipes have left no record.
    pub(crate) fn missed(&self) -> usize {
        self.watch.missed.load()
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        if let Some(watches) = &mut *WATCHES.lock() {
            watches.remove(&task::process_key(&self.task));
        }
        COUNT.add_return_relaxed(usize::MAX);
        // A pipe that outlasts the job keeps the watch, and need not keep this memory.
        self.watch.log.lock().records = KVVec::new();
    }
}

/// The record of a watched pipe, while that is being filled in.
pub(crate) struct Watched {
    watch: Arc<Watch>,
    record: Record,
}

impl Watched {
    /// For a pipe that the current task is making, if one of its ancestors watches.
    #[inline(always)]
    pub(crate) fn new() -> Option<KBox<Self>> {
        (COUNT.load() != 0).then(Self::find).flatten()
    }

    #[cold]
    fn find() -> Option<KBox<Self>> {
        let (watches, rcu) = (WATCHES.lock(), rcu::read_lock());
        let ancestors = task::ancestors(&rcu).take_while(|task| task.pid() != 0);
        let mut keys = ancestors.take(MAX_DEPTH).map(task::process_key);
        let watch = keys.find_map(|key| watches.as_ref()?.get(&key).cloned())?;
        drop(keys);
        drop((rcu, watches));

        let record = Record {
            maker: task::current_process(&watch.namespace),
            ..Record::default()
        };
        let may_see = watch.user.is_none_or(|user| user == Kuid::current_euid());
        let this = may_see.then(|| Self {
            watch: watch.clone(),
            record,
        });
        let this = this.and_then(|this| KBox::new(this, GFP_KERNEL_ACCOUNT).ok());
        watch.missed.add_return_relaxed(this.is_none().into());
        this
    }

    /// Notes that the current task has used the pipe.
    pub(crate) fn note_user(&mut self, role: Role) {
        let process = task::current_process(&self.watch.namespace);
        match role {
            Role::Reader => self.record.reader = process,
            Role::Writer => self.record.writer = process,
        }
    }

    /// Hands the record to the watcher, after the last close of `pipe`. `None` stands for one that
    /// could not be made.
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
        self.watch.add(record);
    }
}
