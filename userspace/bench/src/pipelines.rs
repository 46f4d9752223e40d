// SPDX-License-Identifier: GPL-2.0

//! The catalogue of real pipelines.

mod input;
mod script;
pub mod takeover;
pub mod workload;

use std::io;
use std::path::Path;

use self::script::Script;
use crate::results::{Role, Series, unit};

/// Real programs, joined by a shell.
#[derive(Debug)]
pub struct Pipeline {
    pub name: &'static str,
    pub about: &'static str,
    /// What its rate counts.
    pub unit: &'static str,
    /// Those that the script and the set-up run.
    pub programs: &'static [&'static str],
    /// `$1` is the number of pieces: blocks, frames or jobs.
    script: Script,
    write_input: fn(&Path, usize) -> io::Result<()>,
    /// Commands that finish the input.
    set_up: &'static str,
    /// The number of pieces that takes about half a second in an emulator, or a few for a build.
    usual_count: usize,
    units_per_piece: usize,
}

pub const CAT: Pipeline = Pipeline {
    name: "cat",
    about: "A real pipeline: cat of a large file into cksum",
    unit: unit::BYTE,
    programs: &["cat", "cksum"],
    script: Script::Chain(&["cat text", "cksum"]),
    write_input: input::text,
    set_up: "",
    usual_count: 160,
    units_per_piece: input::BLOCK,
};

pub const SEQ: Pipeline = Pipeline {
    name: "seq",
    about: "A real pipeline: seq into cat, where the writer is the slow stage",
    programs: &["seq", "cat"],
    // A piece is 25,000 lines of 10 bytes.
    script: Script::Chain(&[
        "seq $((10 ** 8)) $((10 ** 8 + $1 * 25000 - 1))",
        "cat >/dev/null",
    ]),
    write_input: input::none,
    usual_count: 64,
    units_per_piece: 250_000,
    ..CAT
};

pub const CUT: Pipeline = Pipeline {
    name: "cut",
    about: "A real pipeline: cut into wc -l",
    programs: &["cut", "wc"],
    script: Script::Chain(&["cut -d ' ' -f 2-6 text", "wc -l"]),
    usual_count: 32,
    ..CAT
};

pub const TR: Pipeline = Pipeline {
    name: "tr",
    about: "A real pipeline: cat, tr and cksum, where the middle stage is the slow one",
    programs: &["cat", "tr", "cksum"],
    script: Script::Chain(&["cat text", "tr a-z A-Z", "cksum"]),
    usual_count: 96,
    ..CAT
};

pub const TAR: Pipeline = Pipeline {
    name: "tar",
    about: "A real pipeline: tar into zstd",
    programs: &["tar", "zstd"],
    script: Script::Chain(&["tar -c -f - files", "zstd -1"]),
    write_input: input::files,
    usual_count: 24,
    ..CAT
};

pub const LZ4: Pipeline = Pipeline {
    name: "lz4",
    about: "A real pipeline: tar into lz4",
    programs: &["tar", "lz4"],
    script: Script::Chain(&["tar -c -f - files", "lz4"]),
    usual_count: 128,
    ..TAR
};

pub const UNZSTD: Pipeline = Pipeline {
    name: "unzstd",
    about: "A real pipeline: zstd -d into wc -l",
    programs: &["zstd", "wc"],
    script: Script::Chain(&["zstd -d -c text.zst", "wc -l"]),
    // A frame for each file, as one frame would find the same block again and again.
    set_up: "zstd -q -1 -c files/* >text.zst",
    usual_count: 128,
    ..TAR
};

pub const CMP: Pipeline = Pipeline {
    name: "cmp",
    about: "A real pipeline: cmp of two process substitutions",
    programs: &["cat", "cmp", "cp"],
    script: Script::Substitution(["cat text", "cat copy", "cmp"]),
    set_up: "cp text copy",
    ..CAT
};

pub const FIFO: Pipeline = Pipeline {
    name: "fifo",
    about: "A real pipeline: cat into cksum, through a FIFO in the temporary folder",
    programs: &["cat", "cksum", "mkfifo"],
    script: Script::Fifo(["cat text", "cksum"]),
    set_up: "mkfifo fifo",
    ..CAT
};

pub const MBUFFER: Pipeline = Pipeline {
    name: "mbuffer",
    about: "A real pipeline: a copy of a folder by two tars, with mbuffer between",
    programs: &["tar", "mbuffer"],
    script: Script::Chain(&[
        "tar -c -f - -C files .",
        "mbuffer -q -m 4M",
        "tar -x -f - -C extracted",
    ]),
    usual_count: 96,
    ..TAR
};

pub const SAMTOOLS: Pipeline = Pipeline {
    name: "samtools",
    about: "A real pipeline: three stages of samtools, on uncompressed BAM",
    programs: &["samtools"],
    script: Script::Chain(&[
        "samtools view -u reads.sam",
        "samtools fixmate -u - -",
        "samtools flagstat -",
    ]),
    write_input: input::reads,
    usual_count: 48,
    ..CAT
};

pub const FFMPEG: Pipeline = Pipeline {
    name: "ffmpeg",
    about: "A real pipeline: raw video between two ffmpegs",
    programs: &["ffmpeg"],
    script: Script::Chain(&[
        "ffmpeg -v error -nostdin -f lavfi -i smptebars=size=1280x720 -frames:v $1 -pix_fmt yuv420p \
         -f rawvideo -",
        "ffmpeg -v error -f rawvideo -pixel_format yuv420p -video_size 1280x720 -i - -f crc -",
    ]),
    write_input: input::none,
    usual_count: 48,
    units_per_piece: 1280 * 720 * 3 / 2,
    ..CAT
};

pub const TEXT: Pipeline = Pipeline {
    name: "text",
    about: "A real pipeline: five stages of text tools",
    programs: &["cat", "tr", "grep", "cut", "wc"],
    script: Script::Chain(&[
        "cat text",
        "tr a-z A-Z",
        "grep -v QQ",
        "cut -d ' ' -f 2-6",
        "wc -w",
    ]),
    usual_count: 24,
    ..CAT
};

pub const MAKE: Pipeline = Pipeline {
    name: "make",
    about: "A real pipeline: a parallel make",
    unit: unit::JOB,
    programs: &["make", "seq", "cksum"],
    script: Script::Jobs(
        "for ((job = 0; job < $1; job++)); do jobs+=\" job$job\"; done
         make -j 4 $JOBSERVER JOBS=\"$jobs\" | save_fdinfo cksum",
    ),
    write_input: input::makefile,
    set_up: "",
    usual_count: 8,
    units_per_piece: 1,
};

pub const LOOP: Pipeline = Pipeline {
    name: "loop",
    about: "A real pipeline: a shell loop of short pipelines",
    programs: &["cat"],
    script: Script::Jobs(
        "for ((job = 1; job < $1; job++)); do echo $job | cat; done
         echo last | save_fdinfo cat",
    ),
    write_input: input::none,
    usual_count: 16,
    ..MAKE
};

pub const PV: Pipeline = Pipeline {
    name: "pv",
    about: "A real pipeline: pv as a relay",
    programs: &["cat", "pv", "cksum"],
    script: Script::Chain(&["cat text", "pv -q", "cksum"]),
    ..CAT
};

pub const UUTILS: Pipeline = Pipeline {
    name: "uutils",
    about: "A real pipeline: three stages of Rust's coreutils, which all splice",
    programs: &["coreutils"],
    script: Script::Chain(&["coreutils cat text", "coreutils cat", "coreutils wc -c"]),
    ..CAT
};

/// Too slow for the benchmark. The `fifo` experiment runs it.
pub const BUILD: Pipeline = Pipeline {
    name: "build",
    about: "A parallel build of a C program",
    programs: &["make", "cc", "cksum"],
    script: Script::Jobs("make -B -s -j 4 $JOBSERVER; ./main | save_fdinfo cksum"),
    write_input: input::c_program,
    usual_count: 7,
    ..MAKE
};

impl Pipeline {
    /// Why it cannot run here, under these `tools`, if it cannot.
    pub fn skip_reason(&self, tools: &[&str]) -> Option<String> {
        let mut programs = ["bash"].iter().chain(self.programs).chain(tools);
        let missing = programs.find(|program| which::which(program).is_err())?;
        Some(format!("{}, since {missing} is not installed", self.name))
    }

    /// The preload library leaves the opening of a FIFO to the kernel.
    pub fn needs_takeover(&self) -> bool {
        matches!(self.script, Script::Fifo(_))
    }

    /// An empty series for each stage, to hold its runs alone.
    pub fn stages(&self) -> impl Iterator<Item = Series> {
        let names = self.script.stage_names();
        names.map(|name| Series::new(&name, Role::Limit))
    }
}
