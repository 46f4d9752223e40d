// SPDX-License-Identifier: MIT OR Apache-2.0

//! The module's settings. Anyone may read them; root may change them, for every pipe at once.
//!
//! ```no_run
//! use bsdpipe::parameters::{DIRECT, Direct, MINDIRECT};
//!
//! DIRECT.set(Direct::Always)?;
//! println!("writes of {} bytes or more go direct", MINDIRECT.get()?);
//! # Ok::<(), std::io::Error>(())
//! ```

use std::fmt::{self, Display};
use std::fs;
use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::str::FromStr;

const DIRECTORY: &str = "/sys/module/bsdpipe/parameters";

/// The smallest write that may go direct, in bytes; 0 turns direct writes off.
pub const MINDIRECT: Parameter<u64> = Parameter::new("mindirect");
/// Which writes go direct.
pub const DIRECT: Parameter<Direct> = Parameter::new("direct");
/// What becomes of a page that enters by `splice`, `sendfile` or `vmsplice`.
pub const SPLICE: Parameter<Splice> = Parameter::new("splice");
/// What `stat` gives as a pipe's `st_blksize`. Reading it fails on a module that is too old.
pub const BLKSIZE: Parameter<Blksize> = Parameter::new("blksize");
/// How a pipe keeps its times.
pub const TIMESTAMPS: Parameter<Timestamps> = Parameter::new("timestamps");
/// The longest spin before a sleep, in nanoseconds; 0 turns spinning off.
pub const SPIN_NS: Parameter<u64> = Parameter::new("spin_ns");
/// The longest that a wake-up is put off for a batch, in microseconds; 0 never puts one off.
pub const BATCH_US: Parameter<u64> = Parameter::new("batch_us");
/// The longest that a loan stays open before it is called back into the ring, in milliseconds.
pub const LOAN_MS: Parameter<u64> = Parameter::new("loan_ms");
/// The largest capacity without `CAP_SYS_RESOURCE`, in bytes.
pub const MAX_SIZE: Parameter<u64> = Parameter::new("max_size");
/// The most bytes of capacity over all of one user's pipes.
pub const MAX_USER_SIZE: Parameter<u64> = Parameter::new("max_user_size");
/// The most bytes that one user's pipes may hold of others' pages at once.
pub const MAX_USER_PINNED: Parameter<u64> = Parameter::new("max_user_pinned");
/// Who gets bsdpipes from the kernel's own calls. Reading it fails on a module that is too old.
pub const TAKEOVER: Parameter<Takeover> = Parameter::new("takeover");
/// 1 allows [`TAKEOVER`] on a kernel series that it has not been tested on.
pub const TAKEOVER_FORCE: Parameter<u64> = Parameter::new("takeover_force");
/// The number of `/dev/bsdpipeN` devices. It can be set only when the module is loaded.
pub const NODES: Parameter<u64> = Parameter::new("nodes");

/// One file in `/sys/module/bsdpipe/parameters`, whose value is a `T`.
#[derive(Clone, Copy, Debug)]
pub struct Parameter<T> {
    name: &'static str,
    value: PhantomData<T>,
}

impl<T: Display + FromStr> Parameter<T> {
    const fn new(name: &'static str) -> Self {
        Self {
            name,
            value: PhantomData,
        }
    }

    /// The name of the file, which is also the name that `modprobe` takes.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// Reads the current value.
    pub fn get(&self) -> io::Result<T> {
        let text = fs::read_to_string(self.path()).map_err(|error| self.explain("read", error))?;
        let value = text.trim().parse();
        value.map_err(|_| self.explain("understand", ErrorKind::InvalidData.into()))
    }

    /// Changes the value.
    ///
    /// # Errors
    ///
    /// `PermissionDenied` for anyone but root, and `InvalidInput` for a value out of range.
    pub fn set(&self, value: T) -> io::Result<()> {
        fs::write(self.path(), value.to_string())
            .map_err(|error| self.explain(&format!("write {value} to"), error))
    }

    fn path(&self) -> PathBuf {
        Path::new(DIRECTORY).join(self.name)
    }

    fn explain(&self, action: &str, error: io::Error) -> io::Error {
        if !module_is_loaded() {
            return not_loaded();
        }
        let message = format!("cannot {action} {}: {error}", self.path().display());
        io::Error::new(error.kind(), message)
    }
}

pub(crate) fn module_is_loaded() -> bool {
    Path::new(DIRECTORY).exists()
}

pub(crate) fn not_loaded() -> io::Error {
    io::Error::new(
        ErrorKind::NotFound,
        "the bsdpipe module is not loaded; as root, run `modprobe bsdpipe`, \
         or `insmod bsdpipe.ko` where it was built",
    )
}

/// Declares an enum that is written as one word.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Eq, PartialEq)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(match self {
                    $(Self::$variant => $word,)*
                })
            }
        }

        impl FromStr for $name {
            type Err = io::Error;

            fn from_str(word: &str) -> io::Result<Self> {
                match word {
                    $($word => Ok(Self::$variant),)*
                    _ => {
                        let message = format!("{word:?} is none of {}", [$($word),*].join(", "));
                        Err(io::Error::new(ErrorKind::InvalidInput, message))
                    }
                }
            }
        }
    };
}

words! {
    /// The values of [`DIRECT`].
    Direct {
        /// The module chooses, by one fixed rule.
        Adaptive = "adaptive",
        /// The BSD rule: every blocking write from [`MINDIRECT`] up.
        Always = "always",
    }
}

words! {
    /// The values of [`SPLICE`].
    Splice {
        /// The module chooses, by how the pipe was made. Those of takeover refer, and all others copy.
        Auto = "auto",
        /// The reader gets the bytes as they were during the call.
        Copy = "copy",
        /// The pipe refers to the page, as Linux's does.
        Refer = "refer",
    }
}

words! {
    /// The values of [`BLKSIZE`]. None affects a numbered device, or a FIFO on another file system.
    Blksize {
        /// Large for a [bulk](crate::PipeOptions::bulk) pipe, and a page for any other.
        Auto = "auto",
        /// The size of a page, as for Linux's pipe.
        Page = "page",
        /// 64 KiB.
        Large = "large",
    }
}

words! {
    /// The values of [`TAKEOVER`].
    Takeover {
        /// Nobody.
        Off = "off",
        /// Threads that have [`Mark::Launched`](crate::Mark::Launched), as under `bsdpipe run`.
        Launched = "launched",
        /// All but those that have [`Mark::Linux`](crate::Mark::Linux).
        All = "all",
    }
}

words! {
    /// The values of [`TIMESTAMPS`].
    Timestamps {
        /// To the kernel's tick.
        Tick = "tick",
        /// With a clock read on every call.
        Precise = "precise",
        /// Not at all.
        Off = "off",
    }
}
