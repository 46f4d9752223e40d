// SPDX-License-Identifier: GPL-2.0

//! Would `modprobe bsdpipe` work?

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use super::Finding::{self, Maybe, No, Yes};

pub fn examine(is_kernel_supported: bool) -> Finding {
    if Path::new("/sys/module/bsdpipe").exists() {
        return Yes("the module is loaded".into());
    }
    if !is_kernel_supported {
        return No("the module does not run on this kernel: boot a supported one".into());
    }
    if setting("/proc/sys/kernel/modules_disabled") == "1" {
        return No(
            "kernel.modules_disabled is set: have the module loaded at boot, before it is".into(),
        );
    }
    examine_installed_module().unwrap_or_else(No)
}

fn examine_installed_module() -> Result<Finding, String> {
    let release = setting("/proc/sys/kernel/osrelease");
    let field = |name| kmod("modinfo", &["--field", name]);

    let path = field("filename")?;
    if path.is_empty() {
        return Err(format!(
            "no module is installed for Linux {release}: install bsdpipe-dkms or \
             bsdpipe-modules-{release}; if the first is there, run `dkms autoinstall` as root"
        ));
    }
    let vermagic = field("vermagic")?;
    let built_for = vermagic.split(' ').next().unwrap_or_default();
    if built_for != release {
        return Err(format!(
            "{path:?} is for Linux {built_for:?}: build it again for {release}"
        ));
    }
    if let Some(command) = kmod("modprobe", &["--show-depends"])?.strip_prefix("install ") {
        return Ok(Maybe(format!(
            "modprobe runs {command:?} instead: see the `install bsdpipe` line in /etc/modprobe.d"
        )));
    }
    if !needs_signatures() {
        return Ok(Yes(format!("{path:?} suits this kernel")));
    }
    Ok(examine_signer(&field("signer")?))
}

/// Secure Boot turns lockdown on.
fn needs_signatures() -> bool {
    let lockdown = setting("/sys/kernel/security/lockdown");
    setting("/sys/module/module/parameters/sig_enforce") == "Y"
        || !(lockdown.is_empty() || lockdown.contains("[none]"))
}

/// Only root can see which keys the kernel trusts, and a name does not tell one key from another.
fn examine_signer(signer: &str) -> Finding {
    const RULE: &str = "this kernel takes only signed modules, as under Secure Boot";
    if signer.is_empty() {
        return No(format!(
            "{RULE}: sign the module, and enrol the key with `mokutil --import`"
        ));
    }
    Maybe(format!(
        "{RULE}: if modprobe is refused, enrol the key {signer:?} with `mokutil --import`"
    ))
}

/// What one of kmod's tools prints about the module: nothing, if it finds none.
fn kmod(tool: &str, options: &[&str]) -> Result<String, String> {
    // An ordinary user's PATH lacks the tools' directory.
    let mut path = env::var_os("PATH").unwrap_or_else(|| "/usr/bin".into());
    path.push(":/usr/sbin:/sbin");
    let output = Command::new(tool)
        .args(options)
        .arg("bsdpipe")
        .env("PATH", path)
        // modinfo would take a file of that name in the working directory for the module.
        .current_dir("/")
        .output()
        .map_err(|error| format!("cannot run {tool}: {error}; install kmod"))?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// A kernel that lacks the feature lacks the file.
fn setting(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().into()
}
