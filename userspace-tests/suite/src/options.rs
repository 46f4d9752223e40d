// SPDX-License-Identifier: GPL-2.0

//! The command line.

use std::{env, process};

pub fn arguments() -> Vec<String> {
    env::args().skip(1).collect()
}

/// Removes `NAME NUMBER` from the arguments, and returns the number.
pub fn take_number(arguments: &mut Vec<String>, name: &str) -> Option<u64> {
    let index = arguments.iter().position(|argument| argument == name)?;
    let Some(Ok(number)) = arguments.get(index + 1).map(|text| text.parse()) else {
        eprintln!("{name} must be followed by a whole number");
        process::exit(2);
    };
    arguments.drain(index..index + 2);
    Some(number)
}
