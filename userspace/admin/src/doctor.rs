// SPDX-License-Identifier: GPL-2.0

//! `bsdpipe doctor`: can this machine build, load and use the module? It changes no setting.

mod hooks;

use std::process::{Command, ExitCode, Output};
use std::{env, thread};

use anyhow::{Context, anyhow, bail, ensure};
use bsdpipe::parameters::{TAKEOVER, Takeover};
use bsdpipe::{Mark, PipeReader, PipeWriter};

use self::Finding::{Maybe, No, Yes};
use crate::machine::{self, is_loaded, is_takeover_on, read as setting};

const CHECK_KERNEL: &str = include_str!("../../../scripts/check-kernel");

/// The script's status for a kernel that no package would help.
const UNSUPPORTED: i32 = 3;

/// In what the script says of a series that it lets try. Bash may warn of other things.
const UNTESTED: &str = "has not been tested";

/// Prints the counters of a pipe that has carried two bytes.
const PROBE: &str = "echo x | { read -r _ && cat /proc/self/fdinfo/0; }";

/// An answer, with its reason. Any but `Yes` also says what to do.
#[derive(Debug)]
enum Finding {
    Yes(String),
    Maybe(String),
    No(String),
}

/// Succeeds if the module can be used now. A machine with a ready-built one need not build it.
pub fn run() -> anyhow::Result<ExitCode> {
    let (build, is_kernel_supported) = check_build();
    let (load, using) = (check_load(is_kernel_supported), check_use());
    let hooks = is_takeover_on().then(check_hooks);
    let is_usable = matches!(using, Yes(_)) && !matches!(hooks, Some(No(_)));

    let mut report = String::new();
    let findings = [
        ("build", Some(build)),
        ("load", Some(load)),
        ("hooks", hooks),
        ("use", Some(using)),
    ];
    for (question, finding) in findings {
        let (answer, reason) = match finding {
            Some(Yes(reason)) => ("yes", reason),
            Some(Maybe(reason)) => ("maybe", reason),
            Some(No(reason)) => ("no", reason),
            None => continue,
        };
        report += &format!("{question:5}  {answer:5}  {}\n", escape::text(&reason));
    }
    report += &format!("mode   {}\n", describe_mode());
    machine::print(&report)?;
    Ok(ExitCode::from(u8::from(!is_usable)))
}

fn describe_mode() -> String {
    let Ok(mode) = TAKEOVER.get() else {
        return match is_loaded() {
            true => "no takeover: the loaded module is too old to have it".into(),
            false => "no takeover: the module is not loaded".into(),
        };
    };
    let meaning = match mode {
        Takeover::Off => "`bsdpipe run` preloads a library",
        Takeover::Launched => "the kernel gives bsdpipes by rule, and under `bsdpipe run`",
        Takeover::All => "the kernel gives bsdpipes to every program",
    };
    format!("takeover={mode}: {meaning}")
}

/// What one of the project's programs said on failing, as one line.
fn error_message(output: &Output) -> String {
    let text = String::from_utf8_lossy(&output.stderr);
    let message = text.strip_prefix("bsdpipe: ").unwrap_or(&text);
    message.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Asks the script that `make` and DKMS ask, so the three cannot disagree. Also gives whether the
/// kernel is a supported one.
fn check_build() -> (Finding, bool) {
    let outcome = Command::new("bash").args(["-c", CHECK_KERNEL]).output();
    let finding = match &outcome {
        Ok(output) if output.status.success() => match error_message(output) {
            doubt if doubt.contains(UNTESTED) => Maybe(doubt),
            _ => Yes("the running kernel's headers and compilers are here".into()),
        },
        Ok(output) => No(error_message(output)),
        Err(error) => No(format!("cannot run bash: {error}; install it")),
    };
    let is_unsupported = outcome.is_ok_and(|output| output.status.code() == Some(UNSUPPORTED));
    (finding, !is_unsupported)
}

/// Would `modprobe bsdpipe` work?
fn check_load(is_kernel_supported: bool) -> Finding {
    if is_loaded() {
        return check_loaded_module();
    }
    if !is_kernel_supported {
        return No("the module does not run on this kernel: boot a supported one".into());
    }
    if setting("/proc/sys/kernel/modules_disabled") == "1" {
        return No(
            "kernel.modules_disabled is set: have the module loaded at boot, before it is".into(),
        );
    }
    check_installed_module().unwrap_or_else(No)
}

/// An upgrade leaves the old module running.
fn check_loaded_module() -> Finding {
    let field = |name| kmod("modinfo", &["--field", name]).unwrap_or_default();
    let describe = |[version, source]: [String; 2]| match version.as_str() {
        "" => "one with no version".into(),
        _ => format!("{version} (srcversion {source})"),
    };
    let names = ["version", "srcversion"];
    let loaded = describe(names.map(|name| setting(format!("/sys/module/bsdpipe/{name}"))));
    let installed = describe(names.map(field));
    if loaded == installed || field("filename").is_empty() {
        return Yes("the module is loaded".into());
    }
    Maybe(format!(
        "the loaded module is {loaded}, but the installed one is {installed}: free it as \
         `bsdpipe status` says, then run `modprobe --remove bsdpipe` and `modprobe bsdpipe`"
    ))
}

fn check_installed_module() -> Result<Finding, String> {
    let release = setting("/proc/sys/kernel/osrelease");
    let field = |name| kmod("modinfo", &["--field", name]);

    let path = field("filename")?;
    if path.is_empty() {
        return Err(format!(
            "no module is installed for Linux {release}: install bsdpipe-dkms or \
             bsdpipe-modules-{release}, or run `make dkms-install`; if DKMS has the source \
             already, run `dkms autoinstall` as root"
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
    Ok(check_signer(&field("signer")?))
}

/// Secure Boot turns lockdown on.
fn needs_signatures() -> bool {
    let lockdown = setting("/sys/kernel/security/lockdown");
    setting("/sys/module/module/parameters/sig_enforce") == "Y"
        || !(lockdown.is_empty() || lockdown.contains("[none]"))
}

/// Only root can see which keys the kernel trusts, and a name does not tell one key from another.
fn check_signer(signer: &str) -> Finding {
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
    let output = machine::tool(tool)
        .args(options)
        .arg("bsdpipe")
        .output()
        .map_err(|error| format!("cannot run {tool}: {error}; install kmod"))?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// Runs `work` on a thread that has asked for the launcher's mark, and tells it if that was denied.
fn with_mark<T: Send + 'static>(work: fn(anyhow::Result<()>) -> T) -> T {
    let marked = || {
        Mark::Launched.set().map(drop).map_err(|error| {
            anyhow!(
                "the launcher's mark needs personality(2), which LockPersonality= or another \
                 seccomp filter denies here ({error}): a rule needs no mark, so on the host run \
                 `bsdpipe rule UNIT-OR-PATH default`"
            )
        })
    };
    let thread = thread::spawn(move || work(marked()));
    thread.join().expect("the work does not panic")
}

fn check_hooks() -> Finding {
    let missed = with_mark(|marked| {
        // The mode or a rule may give bsdpipes without it.
        if !bsdpipe::is_bsdpipe(rustix::pipe::pipe()?.0) {
            marked?;
        }
        hooks::missed()
    });
    match missed.map(|calls| calls.join(", ")) {
        Ok(calls) if calls.is_empty() => Yes("each hooked call reached the module".into()),
        Ok(calls) => No(format!(
            "these did not reach the module: {calls}; unless a sandbox denies them, this kernel has \
             inlined them, so run `bsdpipe rule --mode off`"
        )),
        Err(error) => Maybe(format!("not checked: {error:#}")),
    }
}

/// Can this user make a pipe, and does a program under the launcher get one?
fn check_use() -> Finding {
    // Takeover needs no control device, so a pair is tried only to explain a failure.
    let explain = |error| {
        if is_takeover_on() {
            with_mark(|marked| marked)?;
        }
        make_a_pair().and(Err(error))
    };
    match try_the_launcher().or_else(explain) {
        Ok(()) => Yes("a pipeline under `bsdpipe run` moved data on bsdpipe".into()),
        Err(error) => No(format!("{error:#}")),
    }
}

fn make_a_pair() -> anyhow::Result<(PipeReader, PipeWriter)> {
    bsdpipe::check_module()?;
    match bsdpipe::pipe() {
        Err(error) if error.raw_os_error() == Some(libc::ENFILE) => bail!(
            "this user may make no more pipes: close some, or raise the parameter max_user_size"
        ),
        ends => ends.context("cannot make a pipe"),
    }
}

fn try_the_launcher() -> anyhow::Result<()> {
    let output = Command::new(env::current_exe()?)
        .args(["run", "--", "sh", "-c", PROBE])
        .output()
        .context("cannot start the launcher")?;
    ensure!(output.status.success(), error_message(&output));
    ensure!(
        String::from_utf8_lossy(&output.stdout).contains("bsdpipe_ring_bytes:\t2\n"),
        "a shell under `bsdpipe run` got Linux's pipe: {}",
        match is_takeover_on() {
            true => "make sure that sh keeps its personality(2)",
            false =>
                "make sure that sh is linked dynamically, and can load the file that `bsdpipe library` names",
        }
    );
    Ok(())
}
