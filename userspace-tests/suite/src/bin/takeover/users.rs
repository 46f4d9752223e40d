// SPDX-License-Identifier: GPL-2.0

//! Making pipes as some user, under the kernel's settings for them.

use suite::{prelude::*, takeover::marked};

use crate::fifos::new_fifo;

pub const CAP_SYS_ADMIN: u32 = 21;
pub const CAP_SYS_RESOURCE: u32 = 24;

#[derive(Clone, Copy, Debug)]
pub enum Form {
    Anonymous,
    Named,
}

#[derive(Clone, Copy)]
pub struct User {
    id: u32,
    capabilities: u32,
}

impl User {
    pub const fn plain(id: u32) -> Self {
        Self {
            id,
            capabilities: 0,
        }
    }

    pub fn with(self, capability: u32) -> Self {
        Self {
            capabilities: 1 << capability,
            ..self
        }
    }

    /// Runs `call` in a thread of this user's. Unlike the C library's wrappers, the system calls change one thread.
    pub fn runs<T: Send>(self, call: impl FnOnce() -> T + Send) -> T {
        const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
        let run = || {
            let mut header = [CAPABILITY_VERSION_3, 0];
            let sets = [self.capabilities, self.capabilities, 0, 0, 0, 0];
            nix::sys::prctl::set_keepcaps(true).unwrap();
            // SAFETY: The call takes no pointer.
            Errno::result(unsafe { libc::syscall(libc::SYS_setresuid, self.id, self.id, self.id) })
                .unwrap();
            // SAFETY: The call writes at most to `header`.
            Errno::result(unsafe {
                libc::syscall(libc::SYS_capset, &raw mut header, &raw const sets)
            })
            .unwrap();
            call()
        };
        thread::scope(|scope| scope.spawn(run).join().unwrap())
    }

    /// An end of a new pipe, from the kernel's own calls under these `BSDPIPE_PER_*` marks.
    pub fn makes(self, form: Form, marks: u32) -> nix::Result<OwnedFd> {
        self.runs(|| {
            marked(marks, || match form {
                Form::Anonymous => nix::unistd::pipe().map(|(reader, _)| reader),
                Form::Named => pipe::open(&new_fifo(), OFlag::O_RDWR),
            })
        })
    }
}

/// Runs `test` with these settings in `/proc/sys/fs`, and puts them back even if it fails.
#[track_caller]
pub fn with_settings(settings: &[(&str, usize)], test: impl FnOnce()) {
    let old = Vec::from_iter(settings.iter().map(|(name, value)| {
        let path = format!("/proc/sys/fs/{name}");
        let old = fs::read(&path).unwrap();
        fs::write(&path, value.to_string()).unwrap();
        (path, old)
    }));
    let passed = Process::start(&[], test).succeeds();
    for (path, value) in old {
        fs::write(path, value).unwrap();
    }
    assert!(passed, "with {settings:?}");
}
