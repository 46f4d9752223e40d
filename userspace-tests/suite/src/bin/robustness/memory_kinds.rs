// SPDX-License-Identifier: GPL-2.0

//! Writes from, and reads into, each kind of memory.

use std::{ops::Range, os::fd::FromRawFd};

use clap::ValueEnum;
use libc::{MAP_HUGETLB, MAP_PRIVATE, MAP_SHARED, PROT_READ};
use nix::sys::resource::{Resource, setrlimit};
use suite::{memory::READ_WRITE, prelude::*};

/// Room for a whole transparent huge page, wherever the mapping starts.
const SIZE: usize = 2 * HUGE_PAGE;
/// Odd, so that no copy starts or ends on a page.
const USED: Range<usize> = 3..SIZE - 5;
/// As many bytes, but not those that the destination holds already.
const SHIFTED: Range<usize> = 0..SIZE - 8;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Kind {
    Anonymous,
    Untouched,
    SharedAnonymous,
    CopyOnWrite,
    TransparentHuge,
    Hugetlb,
    SharedFile,
    PrivateFile,
    ReadOnlyFile,
    Patchwork,
}

pub fn add(suite: &mut Suite) {
    for kind in Kind::value_variants().iter().copied() {
        let name = |direction| format!("{}::{direction}/{kind:?}", module_path!());
        suite.on_each_route(&name("write_from"), move |route| write_from(kind, route));
        if kind != Kind::ReadOnlyFile {
            suite.on_each_route(&name("read_into"), move |route| read_into(kind, route));
        }
    }
    cases!(suite.on_each_route: write_from_a_file_on_disk, one_buffer_for_both_sides);
    cases!(suite.once: memory_that_cannot_be_pinned_is_copied, a_drivers_memory_is_lent_only_on_x86);
}

/// Memory of one kind, and what keeps it so.
struct Memory {
    mapping: Mapping,
    sharer: Option<Process>,
}

fn file_of_size() -> File {
    let file = stream_file(2 * MIB + PAGE);
    file.set_len(SIZE as u64).unwrap();
    file
}

fn map(flags: i32, file: Option<&File>) -> Mapping {
    Mapping::new(SIZE, READ_WRITE, flags, file)
}

fn fill(mapping: Mapping) -> Mapping {
    mapping.store_stream(0..SIZE);
    mapping
}

impl Memory {
    fn new(kind: Kind) -> Self {
        let mapping = match kind {
            Kind::Anonymous | Kind::CopyOnWrite => {
                let mapping = Mapping::anonymous(SIZE);
                // A kernel that has no huge pages refuses the advice.
                assert!(matches!(
                    mapping.advise(0..SIZE, libc::MADV_NOHUGEPAGE),
                    Ok(()) | Err(Errno::EINVAL)
                ));
                fill(mapping)
            }
            Kind::Untouched => Mapping::anonymous(SIZE),
            Kind::SharedAnonymous => fill(map(MAP_SHARED, None)),
            Kind::TransparentHuge => {
                system::require_huge_pages();
                let mapping = fill(Mapping::anonymous(SIZE));
                wait_until("the pages are huge", || {
                    mapping.advise(0..SIZE, libc::MADV_COLLAPSE).is_ok()
                });
                mapping
            }
            Kind::Hugetlb => {
                fs::write("/proc/sys/vm/nr_overcommit_hugepages", "4").unwrap();
                fill(map(MAP_PRIVATE | MAP_HUGETLB, None))
            }
            Kind::SharedFile => map(MAP_SHARED, Some(&file_of_size())),
            Kind::PrivateFile => map(MAP_PRIVATE, Some(&file_of_size())),
            Kind::ReadOnlyFile => Mapping::new(SIZE, PROT_READ, MAP_SHARED, Some(&file_of_size())),
            Kind::Patchwork => {
                // Many small areas, with a page missing from each.
                let mapping = fill(Mapping::anonymous(SIZE));
                for start in (0..SIZE - 3 * PAGE).step_by(37 * PAGE) {
                    mapping
                        .advise(start..start + 3 * PAGE, libc::MADV_DONTFORK)
                        .unwrap();
                    mapping
                        .advise(start..start + PAGE, libc::MADV_DONTNEED)
                        .unwrap();
                }
                mapping
            }
        };
        let sharer = (kind == Kind::CopyOnWrite).then(|| Process::start(&[], nix::unistd::pause));
        Self { mapping, sharer }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Some(sharer) = self.sharer.take() {
            sharer.kill();
        }
    }
}

/// Sends a range of `from` to a reader on another processor, checks what comes, and gives the reading end.
fn transfer(from: &Mapping, range: Range<usize>, into: &Mapping) -> Reader {
    let ((reader, writer), mut end) = (Way::Pair.open(), USED.start);
    thread::scope(|scope| {
        system::run_on(0);
        scope.spawn(|| assert_eq!(from.write_to(writer, range.clone()), Ok(range.len())));
        system::run_on(1);
        while let count @ 1.. = into.read_from(&reader, end..SIZE).unwrap() {
            end += count;
        }
    });
    assert!(into.load(USED.start..end) == from.load(range));
    reader
}

fn plain() -> Mapping {
    fill(Mapping::anonymous(SIZE))
}

fn write_from(kind: Kind, route: Route) {
    let reader = transfer(&Memory::new(kind).mapping, USED, &Mapping::anonymous(SIZE));
    route.prove(reader, USED.len());
}

fn read_into(kind: Kind, route: Route) {
    let memory = Memory::new(kind);
    route.prove(transfer(&plain(), SHIFTED, &memory.mapping), USED.len());
}

fn write_from_a_file_on_disk(route: Route) {
    fs::write("/proc/sys/vm/drop_caches", "1").unwrap();
    let file = File::open("/usr/bin/bash").unwrap();
    let length = file.metadata().unwrap().len() as usize;
    let source = Mapping::new(length, PROT_READ, MAP_PRIVATE, Some(&file));
    route.prove(transfer(&source, 0..length, &plain()), length);
}

fn one_buffer_for_both_sides(route: Route) {
    let buffer = fill(map(MAP_SHARED, None));
    route.prove(transfer(&buffer, USED, &buffer), USED.len());
    assert!(buffer.load(USED) == plain().load(USED));
}

fn memory_that_cannot_be_pinned_is_copied() {
    module::hold_loans();
    setrlimit(Resource::RLIMIT_MEMLOCK, SIZE as u64, SIZE as u64).unwrap();
    // SAFETY: The call takes no pointer.
    let fd = Errno::result(unsafe { libc::syscall(libc::SYS_memfd_secret, 0) }).unwrap();
    // SAFETY: The call has just opened it, and nothing else owns it.
    let secret = unsafe { File::from_raw_fd(fd as i32) };
    secret.set_len(SIZE as u64).unwrap();
    let secret = fill(map(MAP_SHARED, Some(&secret)));
    let reader = transfer(&secret, SHIFTED, &plain());
    assert_eq!(counters(reader).direct_bytes, 0);
    // A loan can still be read into it.
    Route::Direct.prove(transfer(&plain(), SHIFTED, &secret), USED.len());
}

/// Elsewhere it may be uncached. An io_uring's queues are mapped as a driver's buffers are.
fn a_drivers_memory_is_lent_only_on_x86() {
    module::hold_loans();
    let (entries, mut parameters) = (4096, [0u64; 15]);
    // SAFETY: `parameters` has the size of a `struct io_uring_params`.
    let fd = unsafe { libc::syscall(libc::SYS_io_uring_setup, entries, parameters.as_mut_ptr()) };
    // SAFETY: The call has just opened it, and nothing else owns it.
    let ring = unsafe { File::from_raw_fd(Errno::result(fd).unwrap() as i32) };
    let queues = Mapping::new(LENDABLE, READ_WRITE, MAP_SHARED, Some(&ring));
    let seen = counters(transfer(&queues, 0..LENDABLE, &plain()));
    assert_eq!(seen.direct_bytes > 0, cfg!(target_arch = "x86_64"));
}
