// SPDX-License-Identifier: GPL-2.0

//! The kernel's functions that make a pipe or take only its own, and their replacements.
//!
//! Each function has a callback, which decides whether a call is redirected, and a replacement with
//! the function's signature. Nothing checks those signatures: see [`IS_TESTED`].
//!
//! A replacement that is given one of the module's files is kept in place by that file. For any other,
//! the callback takes a reference to the module, since an unload could otherwise come between the two.

use super::{
    hook::{self, Arguments, Callback, Hook},
    hook_set::{HookRef, HookSet},
};
use crate::sys::{
    atomic::AtomicUsize,
    fs::{private_data, FileOperations, OpenFile},
    glue,
    module::{ModuleRef, THIS_MODULE},
    splice::SourceFile,
    to_errno, to_ssize, Invariant,
};
use core::{ffi::CStr, marker::PhantomData, mem, ptr};
use kernel::{
    bindings,
    fs::{File, LocalFile},
    prelude::*,
    sync::{aref::ARef, Arc},
};

/// Whether the hooks have been tested with this kernel series and this architecture.
///
/// Link-time optimisation may inline a function in some of its callers, which ftrace cannot tell.
/// Under `CONFIG_CFI`, Clang and rustc would give a [`Callback`] different type hashes.
pub(crate) const IS_TESTED: bool = cfg!(all(
    any(CONFIG_X86_64, CONFIG_ARM64),
    any(linux_7_2, linux_7_3),
    not(any(CONFIG_LTO, CONFIG_CFI))
));

/// The pipe that a task is to get.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PipeKind {
    Linux,
    Bsd,
    BsdBulk,
}

/// What serves the calls. Those after `open_fifo` are only made if a file is a [`Self::File`].
pub(crate) trait PipeCalls: Send + Sync + 'static {
    type File: FileOperations;
    /// What is kept while Linux opens a FIFO.
    type Guard;

    /// Chooses for the current task. It runs in ftrace's callback, so it must not sleep.
    fn choose() -> PipeKind;

    /// Makes the reading end and the writing end, with these `O_*` flags. If it fails, Linux makes them.
    fn pipe(&self, flags: u32, is_bulk: bool) -> Result<[ARef<File>; 2]>;

    /// Opens a named FIFO with these `O_*` flags, or leaves that to Linux. It is called for all tasks.
    fn open_fifo(fifo: &Fifo, flags: u32) -> Result<FifoOpen<Self::File, Self::Guard>>;

    /// `F_GETPIPE_SZ`, or with a size `F_SETPIPE_SZ`.
    fn pipe_size(file: &Self::File, size: Option<u32>) -> Result<usize>;

    fn splice(from: Position<'_>, to: Position<'_>, len: usize, flags: u32) -> Result<usize>;

    fn tee(from: &LocalFile, to: &LocalFile, len: usize, flags: u32) -> Result<usize>;

    fn vmsplice(file: &LocalFile, address: u64, count: u64, flags: u32) -> Result<usize>;

    /// The transfer alone: the kernel makes the checks and the notifications.
    fn sendfile(from: SourceFile<'_>, to: &LocalFile, len: usize) -> Result<usize>;
}

/// One side of a splice, with the offset that the caller gave for it.
pub(crate) type Position<'a> = (&'a LocalFile, Option<&'a mut i64>);

/// Who opens a FIFO.
pub(crate) enum FifoOpen<File, Guard> {
    Bsd(File),
    Linux(Guard),
}

/// The inode of a FIFO that is being opened.
///
/// # Invariants
///
/// The pointer is valid.
pub(crate) struct Fifo(*mut bindings::inode);

impl Fifo {
    /// A number that no other inode has while this one is open.
    pub(crate) fn id(&self) -> usize {
        self.0.addr()
    }

    /// Whether it has a pipe of Linux's just now.
    pub(crate) fn has_linux_pipe(&self) -> bool {
        // SAFETY: It is valid, in a FIFO's inode this union holds a pipe or null, and this is a `READ_ONCE`.
        !unsafe { (&raw const (*self.0).__bindgen_anon_5.i_pipe).read_volatile() }.is_null()
    }
}

/// The address of the value that [`PipeHooks::new`] was given.
static SERVER: AtomicUsize = AtomicUsize::new(0);

/// The right to hook these functions, with a `T` to serve them. There is only ever one.
///
/// # Invariants
///
/// [`SERVER`] is the address of `_server`, which is dropped after `hooks`.
pub(crate) struct PipeHooks<T: PipeCalls> {
    hooks: HookSet,
    _server: Arc<T>,
    _calls: Invariant<T>,
}

impl<T: PipeCalls> PipeHooks<T> {
    /// Installs nothing yet.
    pub(crate) fn new(server: Arc<T>) -> Result<Self> {
        let hooks = HookSet::new()?;
        SERVER.store(ptr::from_ref::<T>(&server).expose_provenance());
        Ok(Self {
            hooks,
            _server: server,
            _calls: PhantomData,
        })
    }

    /// Installs the hooks, unless they still are.
    pub(crate) fn install(&self) -> Result<HookRef> {
        self.hooks.install(find_functions::<T>)
    }
}

/// The callback that redirects a call to `$replacement` if any of the files that are its arguments at
/// these positions is one of `T`'s.
macro_rules! on_our_file {
    ($replacement:ident, $($position:literal),+) => {{
        /// # Safety
        ///
        /// The arguments at those positions must be open files.
        unsafe extern "C" fn callback<T: PipeCalls>(call: *const Arguments, body: usize) -> usize {
            // SAFETY: The arguments are valid for the call.
            let files = [$(ptr::with_exposed_provenance(unsafe { (*call)[$position] })),+];
            // SAFETY: By the caller's promise.
            let is_ours = |file| is_served::<T>(unsafe { LocalFile::from_raw_file(file) });
            if files.into_iter().any(is_ours) { $replacement::<T> as *const () as usize } else { body }
        }
        callback::<T>
    }};
}

fn find_functions<T: PipeCalls>() -> Result<KVec<Hook>> {
    let functions: &[(&CStr, Callback)] = &[
        (c"create_pipe_files", on_create_pipe_files::<T>),
        (c"fifo_open", on_fifo_open::<T>),
        (c"pipe_fcntl", on_our_file!(pipe_fcntl, 0)),
        (c"do_splice", on_our_file!(do_splice, 0, 2)),
        (c"do_tee", on_our_file!(do_tee, 0, 1)),
        (c"do_splice_direct", on_our_file!(do_splice_direct, 2)),
        // All of `vmsplice` is inlined into its entries.
        #[cfg(CONFIG_X86_64)]
        (c"__x64_sys_vmsplice", on_vmsplice::<T, { usize::MAX }>),
        #[cfg(all(CONFIG_X86_64, CONFIG_IA32_EMULATION))]
        (
            c"__ia32_sys_vmsplice",
            on_vmsplice::<T, { u32::MAX as usize }>,
        ),
        #[cfg(CONFIG_ARM64)]
        (c"__arm64_sys_vmsplice", on_vmsplice::<T, { usize::MAX }>),
    ];
    let mut hooks = KVec::new();
    for &(name, callback) in functions {
        // SAFETY: Each callback was written for its function.
        hooks.push(unsafe { Hook::new(name, callback) }?, GFP_KERNEL)?;
    }
    hooks.push(Hook::for_bodies()?, GFP_KERNEL)?;
    Ok(hooks)
}

/// Redirects a call to `replacement`, and leaves it a reference to the module and one to the hooks.
/// If either is on its way out, the call goes on to `body`.
fn redirect_with_references(body: usize, replacement: usize) -> usize {
    let references = ModuleRef::new().and_then(|module| Some((HookRef::new()?, module)));
    references.map(mem::forget).map_or(body, |()| replacement)
}

fn is_served<T: PipeCalls>(file: &LocalFile) -> bool {
    private_data::<T::File>(file).is_some()
}

/// Where the body of `create_pipe_files` is. Only its callback sets this.
static CREATE_PIPE_FILES: AtomicUsize = AtomicUsize::new(0);

/// # Safety
///
/// For the hook of that function alone, as are the other callbacks.
unsafe extern "C" fn on_create_pipe_files<T: PipeCalls>(_: *const Arguments, body: usize) -> usize {
    let replacement = match T::choose() {
        PipeKind::Linux => return body,
        // The `core_pattern` helper, which has no `mm`, assumes that it gets a `pipe_inode_info`.
        _ if current!().mm().is_none() => return body,
        PipeKind::Bsd => create_pipe_files::<T, false> as *const () as usize,
        PipeKind::BsdBulk => create_pipe_files::<T, true> as *const () as usize,
    };
    if CREATE_PIPE_FILES.load() != body {
        CREATE_PIPE_FILES.store(body);
    }
    redirect_with_references(body, replacement)
}

/// # Safety
///
/// For its callback to redirect to, as are the other replacements.
unsafe extern "C" fn create_pipe_files<T: PipeCalls, const IS_BULK: bool>(
    files: *mut [*mut File; 2],
    flags: c_int,
) -> c_int {
    // SAFETY: The callback has left both.
    let _references = unsafe { (HookRef::from_raw(), ModuleRef::from_raw()) };
    // SAFETY: These are the hooks of `T`, and their owner waits for that reference before it drops it.
    let server = unsafe { &*ptr::with_exposed_provenance::<T>(SERVER.load()) };
    let Ok(pair) = server.pipe(flags as u32, IS_BULK) else {
        let arguments = [files.expose_provenance(), flags as usize, 0, 0, 0];
        // SAFETY: The callback has just seen this body, the arguments are the caller's own, and the
        // reference keeps all hooks registered.
        return unsafe { hook::call_body(CREATE_PIPE_FILES.load(), arguments) };
    };
    // SAFETY: The caller has room for two files, and takes their references.
    unsafe { files.write(pair.map(|file| ARef::into_raw(file).as_ptr())) };
    0
}

/// # Safety
///
/// See [`on_create_pipe_files`].
unsafe extern "C" fn on_fifo_open<T: PipeCalls>(arguments: *const Arguments, body: usize) -> usize {
    // SAFETY: The second argument is a file that is being opened, and has its inode.
    let (magic, private_data) = unsafe {
        let file = ptr::with_exposed_provenance::<bindings::file>((*arguments)[1]);
        ((*(*(*file).f_inode).i_sb).s_magic, (*file).private_data)
    };
    // Skip pipefs inodes, opened through `/proc`, and our own nested call, which sets `private_data`.
    if magic == glue::BSDPIPE_PIPEFS_MAGIC as usize || !private_data.is_null() {
        return body;
    }
    redirect_with_references(body, fifo_open::<T> as *const () as usize)
}

/// # Safety
///
/// See [`create_pipe_files`].
unsafe extern "C" fn fifo_open<T: PipeCalls>(
    inode: *mut bindings::inode,
    file: *mut bindings::file,
) -> c_int {
    // SAFETY: The callback has left both. The hooks are let go first.
    let (_module, hooks) = unsafe { (ModuleRef::from_raw(), HookRef::from_raw()) };
    // SAFETY: The file is being opened, so nobody changes its flags.
    let open = match T::open_fifo(&Fifo(inode), unsafe { (*file).f_flags }) {
        Ok(FifoOpen::Bsd(value)) => OpenFile::new(value),
        Ok(FifoOpen::Linux(guard)) => {
            // It may wait for ever for a partner, so it must not keep the hooks.
            drop(hooks);
            // SAFETY: The file still has Linux's operations, whose `open` replaces the mark.
            let result = unsafe {
                (*file).private_data = file.cast();
                (*(*file).f_op).open.map(|open| open(inode, file))
            };
            drop(guard);
            return result.unwrap_or(ENXIO.to_errno());
        }
        Err(error) => Err(error),
    };
    // SAFETY: The file is ours to change. Its old operations have no owner, and the module is held
    // already, so it can be held again for the new ones.
    to_errno(open.map(|open| unsafe {
        bindings::__module_get(THIS_MODULE);
        (*file).f_op = T::File::table().as_raw();
        OpenFile::install(open, file);
    }))
}

extern "C" fn pipe_fcntl<T: PipeCalls>(file: &LocalFile, command: c_uint, size: c_uint) -> c_long {
    to_ssize(match (private_data(file), command) {
        (Some(file), glue::BSDPIPE_F_GETPIPE_SZ) => T::pipe_size(file, None),
        (Some(file), glue::BSDPIPE_F_SETPIPE_SZ) => T::pipe_size(file, Some(size)),
        _ => Err(EINVAL),
    })
}

/// # Safety
///
/// See [`create_pipe_files`].
unsafe extern "C" fn do_splice<T: PipeCalls>(
    from: &LocalFile,
    from_offset: *mut i64,
    to: &LocalFile,
    to_offset: *mut i64,
    len: usize,
    flags: c_uint,
) -> isize {
    // `__do_splice` passes one variable as both. One of the files is a pipe, which takes no offset.
    if !from_offset.is_null() && from_offset == to_offset {
        return to_ssize(Err(ESPIPE));
    }
    // SAFETY: Each is null, or a variable of the caller's, and they differ.
    let (from_offset, to_offset) = unsafe { (from_offset.as_mut(), to_offset.as_mut()) };
    to_ssize(T::splice((from, from_offset), (to, to_offset), len, flags))
}

extern "C" fn do_tee<T: PipeCalls>(
    from: &LocalFile,
    to: &LocalFile,
    len: usize,
    flags: c_uint,
) -> isize {
    to_ssize(T::tee(from, to, len, flags))
}

/// This is how `sendfile` fills anything but a pipe of Linux's.
extern "C" fn do_splice_direct<T: PipeCalls>(
    from: &LocalFile,
    offset: &mut i64,
    to: &LocalFile,
    _to_offset: *mut i64,
    len: usize,
    _flags: c_uint,
) -> isize {
    to_ssize(SourceFile::verified(from, offset).and_then(|from| T::sendfile(from, to, len)))
}

/// The file and the other arguments of `vmsplice`, if the file is one of `T`'s.
///
/// # Safety
///
/// `registers` must be those of the current task's system call, of which `MASK` are arguments' bits.
unsafe fn vmsplice_arguments<T: PipeCalls, const MASK: usize>(
    registers: *mut bindings::pt_regs,
) -> Option<(ARef<LocalFile>, Arguments)> {
    let mut arguments = [0; 6];
    // SAFETY: The registers are valid, and there is room for six arguments.
    unsafe { glue::bsdpipe_syscall_get_arguments(registers, arguments.as_mut_ptr()) };
    let file = LocalFile::fget(arguments[0] as u32).ok()?;
    is_served::<T>(&file).then(|| (file, arguments.map(|argument| argument & MASK)))
}

/// # Safety
///
/// See [`on_create_pipe_files`].
unsafe extern "C" fn on_vmsplice<T: PipeCalls, const MASK: usize>(
    arguments: *const Arguments,
    body: usize,
) -> usize {
    // SAFETY: The one argument is the registers.
    let found =
        unsafe { vmsplice_arguments::<T, MASK>(ptr::with_exposed_provenance_mut((*arguments)[0])) };
    found.map_or(body, |_| vmsplice::<T, MASK> as *const () as usize)
}

/// # Safety
///
/// See [`create_pipe_files`].
unsafe extern "C" fn vmsplice<T: PipeCalls, const MASK: usize>(
    registers: *mut bindings::pt_regs,
) -> c_long {
    // SAFETY: They are this call's.
    match unsafe { vmsplice_arguments::<T, MASK>(registers) } {
        Some((file, [_, address, count, flags, ..])) => to_ssize(T::vmsplice(
            &file,
            address as u64,
            count as u64,
            flags as u32,
        )),
        // Another thread has replaced the descriptor. Nothing has slept, so the module is still here.
        // SAFETY: This is a system call's entry.
        None => unsafe { glue::bsdpipe_restart_syscall() as c_long },
    }
}
