// SPDX-License-Identifier: GPL-2.0

//! What a run records about where it ran.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{fs, thread};

use bsdpipe_harness::Cpus;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Machine {
    pub emulated: bool,
    /// bsdpipe was not the module, but its core on host threads.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub modelled: bool,
    /// `hardware`, `virtual`, `kvm`, `emulated`, `icount` or `unknown`.
    pub environment: String,
    pub kernel: String,
    pub cpu: String,
    /// Whether the processor has the `erms` flag, so that Linux copies with `rep movsb`. That tells the
    /// test VM's two processors apart. `None` in an older file, and on a processor that is not x86.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub erms: Option<bool>,
    pub cpu_count: usize,
    #[serde(default)]
    pub pinned_cpus: Vec<usize>,
    /// Other things that move the figures.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
}

/// Each one's name, and its file in `/sys`.
#[rustfmt::skip]
const SETTINGS: [(&str, &str); 5] = [
    ("clocksource", "devices/system/clocksource/clocksource0/current_clocksource"),
    ("governor", "devices/system/cpu/cpu0/cpufreq/scaling_governor"),
    ("meltdown", "devices/system/cpu/vulnerabilities/meltdown"),
    ("spectre_v2", "devices/system/cpu/vulnerabilities/spectre_v2"),
    ("transparent_hugepage", "kernel/mm/transparent_hugepage/enabled"),
];

impl Machine {
    pub fn this(cpus: &Cpus) -> Self {
        let cpuinfo = read("/proc/cpuinfo").unwrap_or_default();
        let cmdline = read("/proc/cmdline").unwrap_or_default();
        let environment = environment(&cmdline, &cpuinfo);
        let setting =
            |&(name, path): &(&str, _)| Some((name.into(), read(&format!("/sys/{path}"))?));
        Self {
            emulated: matches!(environment, "emulated" | "icount"),
            modelled: false,
            environment: environment.to_owned(),
            kernel: read("/proc/sys/kernel/osrelease").unwrap_or_default(),
            cpu: field(&cpuinfo, "model name")
                .unwrap_or(std::env::consts::ARCH)
                .to_owned(),
            erms: has_flag(&cpuinfo, "erms"),
            cpu_count: cpus.allowed.len(),
            pinned_cpus: cpus.pinned.clone(),
            settings: SETTINGS.iter().filter_map(setting).collect(),
        }
    }

    /// Whether the guest's nanoseconds are instructions.
    pub fn counts_instructions(&self) -> bool {
        self.environment == "icount"
    }

    /// What a nanosecond of CPU time is here.
    pub fn cost_unit(&self) -> &'static str {
        match self.counts_instructions() {
            true => "Instructions",
            false => "CPU nanoseconds",
        }
    }

    /// A few words on how far to trust the figures.
    pub fn kind(&self) -> &'static str {
        match self.environment.as_str() {
            _ if self.modelled => "modelled in user space",
            "icount" => "emulated, counting an instruction as a nanosecond",
            _ if self.emulated => "emulated",
            "hardware" => "real hardware",
            "kvm" | "virtual" => "virtual, not emulated",
            _ => "not known to be emulated",
        }
    }

    pub fn warning(&self) -> Option<String> {
        let text = "Emulation misprices copies and wake-ups, so hardware will give other figures.";
        self.emulated.then(|| text.to_owned())
    }

    pub fn erms_text(&self) -> Option<&'static str> {
        self.erms
            .map(|erms| if erms { "with ERMS" } else { "without ERMS" })
    }

    pub fn describe(&self) -> String {
        let mut cpus = format!("{} x {}", self.cpu_count, self.cpu);
        cpus.extend(self.erms_text().map(|text| format!(" {text}")));
        format!("Linux {}, {cpus}, {}", self.kernel, self.kind())
    }
}

/// Waits for other work to end, such as the self-tests of a kernel that has just booted. Gives
/// false if it did not.
pub fn wait_until_idle() -> bool {
    const TIMEOUT: Duration = Duration::from_secs(10);
    let is_idle_now = |_| {
        thread::sleep(Duration::from_millis(10));
        // The fourth field is "running/all", and this process is running.
        read("/proc/loadavg").is_none_or(|load| load.contains(" 1/"))
    };
    let began = Instant::now();
    while began.elapsed() < TIMEOUT {
        if (0..5).all(is_idle_now) {
            return true;
        }
    }
    false
}

fn environment<'a>(cmdline: &'a str, cpuinfo: &str) -> &'a str {
    let declared = cmdline
        .split(' ')
        .find_map(|word| word.strip_prefix("bsdpipe_vm="));
    let is_qemu_tcg = field(cpuinfo, "model name").is_some_and(|model| model.contains("QEMU TCG"));
    match (declared, has_flag(cpuinfo, "hypervisor")) {
        (Some(declared), _) => declared,
        _ if is_qemu_tcg => "emulated",
        (_, Some(true)) => "virtual",
        (_, Some(false)) => "hardware",
        (_, None) => "unknown",
    }
}

fn has_flag(cpuinfo: &str, flag: &str) -> Option<bool> {
    Some(field(cpuinfo, "flags")?.split(' ').any(|word| word == flag))
}

fn field<'a>(cpuinfo: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
    fields
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim())
}

/// A small file's text, trimmed.
pub fn read(path: &str) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environment_is_recognised() {
        let guest = "model name\t: Xeon\nflags\t\t: fpu hypervisor sse\n";
        assert_eq!(environment("quiet bsdpipe_vm=icount ro", guest), "icount");
        assert_eq!(environment("quiet", guest), "virtual");
        assert_eq!(
            environment("", &guest.replace("Xeon", "QEMU TCG CPU version 2.5+")),
            "emulated"
        );
        assert_eq!(
            environment("", &guest.replace("hypervisor", "")),
            "hardware"
        );
        assert_eq!(environment("", "Features\t: fp asimd\n"), "unknown");
    }

    #[test]
    fn a_flag_is_a_whole_word() {
        let erms = ["flags\t: fpu erms", "flags\t: terms", "Features\t: fp"]
            .map(|text| has_flag(text, "erms"));
        assert_eq!(erms, [Some(true), Some(false), None]);
    }
}
