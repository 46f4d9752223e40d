// SPDX-License-Identifier: GPL-2.0

//! Names and numbers, as text that is short enough for a terminal.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Shortens `text` to at most `width` columns.
pub fn clip(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used < width
    };
    let mut kept: String = text.chars().take_while(fits).collect();
    // A sequence, such as an emoji with its selector, can be wider than its parts.
    while kept.width() >= width && kept.pop().is_some() {}
    kept + if width > 0 { "…" } else { "" }
}

pub fn pad(text: &str, width: usize) -> String {
    text.to_owned() + &" ".repeat(width.saturating_sub(text.width()))
}

pub fn rate(bytes_per_second: f64) -> String {
    size(bytes_per_second) + "/s"
}

pub fn size(bytes: f64) -> String {
    let mut value = bytes;
    for unit in ["B", "kB", "MB", "GB", "TB"] {
        if value < 999.5 {
            let decimals = usize::from(unit != "B" && value < 9.95);
            return format!("{value:.decimals$} {unit}");
        }
        value /= 1e3;
    }
    format!("{value:.0} PB")
}

/// Such as `50%`.
pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..9.95 => format!("{seconds:.1}s"),
        ..120.0 => format!("{seconds:.0}s"),
        ..7200.0 => format!("{:.0}m", seconds / 60.0),
        ..172_800.0 => format!("{:.0}h", seconds / 3600.0),
        _ => format!("{:.0}d", seconds / 86_400.0),
    }
}

/// Such as `2 pipes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_counts_columns() {
        assert_eq!(
            [0, 1, 4, 5, 6].map(|width| clip("日本語", width)),
            ["", "…", "日…", "日本…", "日本語"]
        );
    }

    #[test]
    fn numbers_round_into_the_next_unit() {
        assert_eq!(
            [0.0, 999.6, 9_960.0, 2.5e9].map(rate),
            ["0 B/s", "1.0 kB/s", "10 kB/s", "2.5 GB/s"]
        );
        assert_eq!(
            [0.04, 61.0, 600.0, 1e6].map(duration),
            ["0.0s", "61s", "10m", "12d"]
        );
    }
}
