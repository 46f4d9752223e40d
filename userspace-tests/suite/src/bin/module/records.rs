// SPDX-License-Identifier: GPL-2.0

//! `BSDPIPE_WATCH` and `BSDPIPE_RECORDS`.

use std::ffi::CStr;

use abi::{BSDPIPE_MAX_RECORDS as MAX_RECORDS, bsdpipe_process, bsdpipe_record as Record};
use suite::{prelude::*, takeover};

pub fn add(suite: &mut Suite) {
    cases!(suite.on_each_route: a_closed_pipe_leaves_its_totals_and_its_users);
    cases!(suite.once:
        only_the_nearest_ancestor_gets_a_record,
        a_refused_pipe_and_a_bulk_one_are_flagged,
        what_a_user_may_not_trace_is_only_counted,
        a_user_may_have_256_watchers,
        records_past_the_limit_are_counted_as_missed,
        bad_requests_for_records_lose_none,
    );
}

struct Watch(OwnedFd);

impl Watch {
    fn open() -> Self {
        Self(pipe::open(pipe::CONTROL, OFlag::O_RDONLY).unwrap())
    }

    fn try_start(&self) -> nix::Result<()> {
        // SAFETY: The call takes no pointer.
        unsafe { pipe::ioctl(&self.0, abi::BSDPIPE_WATCH, 0) }.map(drop)
    }

    fn start() -> Self {
        let this = Self::open();
        this.try_start().unwrap();
        this
    }

    /// Also gives the count of missed pipes.
    fn request(
        &self,
        change: impl Fn(&mut abi::bsdpipe_records),
    ) -> nix::Result<(Vec<Record>, u32)> {
        let mut records = vec![Record::default(); MAX_RECORDS as usize];
        let mut request = abi::bsdpipe_records {
            records: records.as_mut_ptr() as u64,
            count: MAX_RECORDS,
            ..Default::default()
        };
        change(&mut request);
        let address = &raw mut request as usize;
        // SAFETY: The call writes only to `request` and `records`, or to an address that is not mapped.
        let count = unsafe { pipe::ioctl(&self.0, abi::BSDPIPE_RECORDS, address) }?;
        records.truncate(count);
        Ok((records, request.missed))
    }

    fn take(&self) -> (Vec<Record>, u32) {
        self.request(|_| {}).unwrap()
    }

    /// How many records there were, and how many pipes have been missed.
    fn count(&self) -> (usize, u32) {
        let (records, missed) = self.take();
        (records.len(), missed)
    }
}

fn make_pipes_in_a_child(count: u32) {
    Process::start(&[], || (0..count).for_each(|_| drop(Way::Pair.open()))).finish();
}

fn name(process: &bsdpipe_process) -> &CStr {
    CStr::from_bytes_until_nul(&process.comm).unwrap()
}

fn a_closed_pipe_leaves_its_totals_and_its_users(route: Route) {
    let watch = Watch::start();
    let rename = |name| fs::write("/proc/self/comm", name).unwrap();
    let job = Process::start(&[], || {
        rename("maker");
        let (mut reader, mut writer) = Way::Pair.open();
        let ends = [reader.as_fd(), writer.as_fd()].map(|end| end.try_clone_to_owned().unwrap());
        let bystander = Process::start(&ends.each_ref().map(AsFd::as_fd), nix::unistd::pause);
        let write = writer.start_put(LARGE).asleep();
        rename("user");
        reader.get_exactly(LARGE);
        assert_eq!(write.finish(), Ok(LARGE));
        route.prove(&reader, LARGE);
        drop((reader, writer, ends));
        bystander.kill();
    });
    let id = job.id().as_raw();
    job.finish();
    let (records, 0) = watch.take() else { panic!() };
    let [record] = records[..] else {
        panic!("{records:?}")
    };
    assert_eq!(record.ring_bytes + record.direct_bytes, LARGE as u64);
    assert_eq!(
        (record.direct_bytes != 0, record.flags),
        (route == Route::Direct, 0)
    );
    let processes = [record.maker, record.writer, record.reader];
    assert_eq!(processes.map(|it| it.pid), [id; 3]);
    assert_eq!(processes.each_ref().map(name), [c"maker", c"user", c"user"]);
    assert_eq!(watch.count(), (0, 0));
}

fn only_the_nearest_ancestor_gets_a_record() {
    let outer = Watch::start();
    drop(Way::Pair.open());
    let child = Process::start(&[], || {
        let inner = Watch::start();
        Process::start(&[], || make_pipes_in_a_child(2)).finish();
        assert_eq!(inner.count(), (2, 0));
        drop(inner);
        make_pipes_in_a_child(3);
    });
    child.finish();
    assert_eq!(outer.count(), (3, 0));
}

fn a_refused_pipe_and_a_bulk_one_are_flagged() {
    let watch = Watch::start();
    module::set("takeover", "launched");
    let marks = abi::BSDPIPE_PER_LAUNCHED | abi::BSDPIPE_PER_BULK;
    let child = Process::start(&[], || {
        takeover::marked(marks, takeover::system_pipe);
        module::set("max_user_size", 0);
        system::become_user(USER);
        takeover::marked(marks, takeover::system_pipe);
    });
    child.finish();
    let flags = Vec::from_iter(watch.take().0.iter().map(|it| (it.flags, it.reader.pid)));
    assert_eq!(flags, [(abi::BSDPIPE_BULK, 0), (abi::BSDPIPE_REFUSED, 0)]);
}

fn what_a_user_may_not_trace_is_only_counted() {
    let act_as = |user| nix::unistd::seteuid(nix::unistd::Uid::from_raw(user)).unwrap();
    act_as(USER);
    let watch = Watch::start();
    make_pipes_in_a_child(2);
    assert_eq!(watch.count(), (2, 0));
    let child = Process::start(&[], || {
        let (mut reader, mut writer) = Way::Pair.open();
        writer.put_whole(1);
        act_as(0);
        reader.get_exactly(1);
        drop(Way::Pair.open());
        // As in a setgid program.
        nix::unistd::setegid(nix::unistd::Gid::from_raw(OTHER_USER)).unwrap();
        act_as(USER);
        drop(Way::Pair.open());
    });
    let id = child.id().as_raw();
    child.finish();
    let (records, missed) = watch.take();
    let users = Vec::from_iter(records.iter().map(|it| (it.writer.pid, it.reader.pid)));
    assert_eq!((users, missed), (vec![(id, 0)], 2));
}

fn a_user_may_have_256_watchers() {
    system::become_user(USER);
    let start_in_a_child = |expected| {
        let watch = Watch::open();
        Process::start(&[watch.0.as_fd()], || {
            assert_eq!(watch.try_start(), expected)
        })
        .finish();
        watch
    };
    let mut watches = Vec::from_iter((0..256).map(|_| start_in_a_child(Ok(()))));
    start_in_a_child(Err(Errno::ENFILE));
    watches.pop();
    start_in_a_child(Ok(()));
}

fn records_past_the_limit_are_counted_as_missed() {
    let watch = Watch::start();
    make_pipes_in_a_child(MAX_RECORDS + 5);
    let (oldest, missed) = watch.request(|it| it.count = 3).unwrap();
    assert_eq!((oldest.len(), missed), (3, 5));
    make_pipes_in_a_child(4);
    let (rest, missed) = watch.take();
    assert_eq!((rest.len(), missed), (MAX_RECORDS as usize, 6));
    assert!([oldest, rest].concat().is_sorted_by(|a, b| a.id < b.id));
}

fn bad_requests_for_records_lose_none() {
    let (watch, idle) = (Watch::start(), Watch::open());
    make_pipes_in_a_child(1);
    assert_eq!(
        [&watch, &idle].map(Watch::try_start),
        [Err(Errno::EBUSY); 2]
    );
    let in_a_child = || assert_eq!(watch.try_start(), Err(Errno::EBUSY));
    Process::start(&[watch.0.as_fd()], in_a_child).finish();
    assert_eq!(idle.request(|_| {}).err(), Some(Errno::EINVAL));
    assert_eq!(
        watch.request(|it| it.reserved[3] = 1).err(),
        Some(Errno::EINVAL)
    );
    assert_eq!(
        watch.request(|it| it.records = 8).err(),
        Some(Errno::EFAULT)
    );
    assert_eq!(watch.count(), (1, 0));
}
