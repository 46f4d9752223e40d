// SPDX-License-Identifier: GPL-2.0

//! Quantities as people type and read them.

use std::time::Duration;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

const MAX_SIZE: usize = 64 * MIB;
const MAX_TIME: Duration = Duration::from_secs(60);

pub fn parse_size(text: &str) -> Result<usize, &'static str> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let scale = match text[digits.len()..].to_ascii_lowercase().as_str() {
        "" | "b" => Some(1),
        "k" | "kib" => Some(KIB),
        "m" | "mib" => Some(MIB),
        _ => None,
    };
    let size = scale.and_then(|scale| digits.parse::<usize>().ok()?.checked_mul(scale));
    size.filter(|size| (1..=MAX_SIZE).contains(size))
        .ok_or("give a size from 1 to 64M, such as 512, 4K or 1M")
}

pub fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let number = |suffix| text.strip_suffix(suffix)?.parse::<f64>().ok();
    let seconds = number("ms")
        .map(|milliseconds| milliseconds / 1e3)
        .or(number("s"));
    let time = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| (Duration::from_millis(1)..=MAX_TIME).contains(time))
        .ok_or("give a time from 1ms to 60s, with its unit")
}

pub fn size(bytes: u64) -> String {
    match bytes.trailing_zeros() {
        20..64 => format!("{} MiB", bytes >> 20),
        10..20 => format!("{} KiB", bytes >> 10),
        _ => format!("{bytes} B"),
    }
}

pub fn gap(microseconds: u64) -> String {
    format!("{microseconds} µs")
}

pub fn placement(name: &str) -> String {
    match name {
        "two" => "two CPUs",
        "one" => "one CPU",
        other => other,
    }
    .to_owned()
}

/// Three digits, or all those before the point.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        99.95.. => 0,
        9.995.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

pub fn whole(value: f64) -> String {
    format!("{value:.0}")
}

pub fn ratio(value: f64) -> String {
    number(value) + "x"
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

pub fn fine_percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

pub fn time(nanoseconds: f64) -> String {
    scaled(nanoseconds, &[" ns", " µs", " ms", " s"])
}

/// Bytes a second, or else the time that one `unit` takes.
pub fn rate(per_second: f64, unit: &str) -> String {
    match unit {
        crate::names::unit::BYTE => scaled(per_second, &[" B/s", " kB/s", " MB/s", " GB/s"]),
        _ => time(1e9 / per_second),
    }
}

fn scaled(mut value: f64, suffixes: &[&str; 4]) -> String {
    let mut step = 0;
    while value >= 999.5 && step + 1 < suffixes.len() {
        value /= 1000.0;
        step += 1;
    }
    number(value) + suffixes[step]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_parsed() {
        assert_eq!(
            ["1", "512B", "4k", "64KiB", "64M"].map(parse_size),
            [1, 512, 4096, 65536, MAX_SIZE].map(Ok)
        );
        for bad in [
            "",
            "0",
            "K",
            "-1",
            "1.5K",
            "65M",
            "1G",
            "4é",
            "18014398509481985K",
        ] {
            assert!(parse_size(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn times_are_parsed() {
        assert_eq!(
            ["1ms", "0.5s", "60s"].map(parse_time),
            [1, 500, 60_000].map(|ms| Ok(Duration::from_millis(ms)))
        );
        for bad in ["", "5", "0ms", "-1s", "61s", "nans", "infs"] {
            assert!(parse_time(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn quantities_keep_three_digits() {
        assert_eq!(
            [0, 1, 1536, 8192, 4 << 20].map(size),
            ["0 B", "1 B", "1536 B", "8 KiB", "4 MiB"]
        );
        assert_eq!(
            [0.5, 9.999, 23.44, 1234.0].map(ratio),
            ["0.50x", "10.0x", "23.4x", "1234x"]
        );
        assert_eq!(
            [999.7e6, 2.5e5].map(|bytes| rate(bytes, "byte")),
            ["1.00 GB/s", "250 kB/s"]
        );
        assert_eq!(rate(50_000.0, "trip"), "20.0 µs");
    }
}
