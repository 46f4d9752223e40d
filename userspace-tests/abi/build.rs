// SPDX-License-Identifier: GPL-2.0

//! Translates the ABI's header with the toolchain's `bindgen`.

use std::{env, path::Path, process::Command};

const HEADER: &str = "../../include/uapi/bsdpipe.h";

fn main() {
    println!("cargo::rerun-if-changed={HEADER}");
    let folder = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    let status = Command::new("bindgen")
        .args([HEADER, "--allowlist-file", r".*/bsdpipe\.h"])
        .args(["--with-derive-default", "--no-doc-comments", "--output"])
        .arg(Path::new(&folder).join("abi.rs"))
        .status()
        .expect("bindgen is missing: build with `make`, which brings it");
    assert!(status.success(), "bindgen could not translate {HEADER}");
}
