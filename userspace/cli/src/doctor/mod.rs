// SPDX-License-Identifier: GPL-2.0

//! `bsdpipe doctor`: can this machine build, load and use the module? It changes no setting.

mod building;
mod loading;
mod using;

use std::io::{self, Write};
use std::process::{ExitCode, Output};

/// An answer, with its reason. Any but `Yes` also says what to do.
#[derive(Debug)]
enum Finding {
    Yes(String),
    Maybe(String),
    No(String),
}

/// Succeeds if the module can be used now. A machine with a ready-built one need not build it.
pub fn run() -> anyhow::Result<ExitCode> {
    let building = building::examine();
    let loading = loading::examine(building.is_kernel_supported);
    let using = using::examine();

    let findings = [
        ("build", &building.finding),
        ("load", &loading),
        ("use", &using),
    ];
    let mut report = String::new();
    for (question, finding) in findings {
        let (answer, reason) = match finding {
            Finding::Yes(reason) => ("yes", reason),
            Finding::Maybe(reason) => ("maybe", reason),
            Finding::No(reason) => ("no", reason),
        };
        report += &format!("{question:5}  {answer:5}  {reason}\n");
    }
    io::stdout().write_all(report.as_bytes())?;
    Ok(match using {
        Finding::Yes(_) => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    })
}

/// What one of the project's programs said on failing, as one line.
fn complaint(output: &Output) -> String {
    let text = String::from_utf8_lossy(&output.stderr);
    let message = text.strip_prefix("bsdpipe: ").unwrap_or(&text);
    message.split_whitespace().collect::<Vec<_>>().join(" ")
}
