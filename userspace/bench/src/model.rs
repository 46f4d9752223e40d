// SPDX-License-Identifier: GPL-2.0

//! The benchmark's streams on a model of the module, for `make bench-native`.

use std::collections::BTreeMap;
use std::fs::File;

use anyhow::{Result, ensure};
use bsdpipe_harness::{Cpus, End, Peer, Placement};
use clap::Args;

use crate::machine::Machine;
use crate::options::{RunOptions, Selection};
pub use crate::parameters::Tuning;
use crate::results::Results;
use crate::work::Method;
use crate::{plan, policies};

/// The options of `bsdpipe bench` that a model takes.
#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    options: RunOptions,
}

/// Measures ends of type `E` in place of bsdpipe's, beside the host's own peers.
///
/// `tune` sets the model's parameters, and `costs` are what it charges for what it cannot do.
pub fn run<E: End>(
    Arguments { selection, options }: &Arguments,
    tune: fn(Tuning),
    costs: BTreeMap<String, String>,
) -> Result<()> {
    ensure!(
        selection.splice.is_none(),
        "the model has no splice; leave out --splice"
    );
    let cpus = Cpus::choose(options.cpus)?;
    let mut cases = plan::cases(selection)?;
    cases.retain(|case| {
        matches!(case.work.method, Method::Load(shape) if shape.suits_threads())
            // The model knows what else wants a CPU only while its threads stay in place.
            && case.placement != Some(Placement::Unpinned)
            && case.layout(&cpus).is_ok()
    });
    ensure!(
        !cases.is_empty(),
        "the model has only reads and writes between pinned threads; try --work stream --placement one"
    );
    let trials = cases.into_iter().map(|mut case| {
        let is_left_out = [Peer::BsdFifo, Peer::BsdDevice, Peer::Vmsplice];
        case.peers.retain(|peer| !is_left_out.contains(peer));
        let measure = move |load: bsdpipe_harness::Load, peer: Peer, tuning, layout, time| {
            tune(tuning);
            match peer.is_bsdpipe() {
                true => load.measure_in_threads::<E>(peer, layout, time),
                false => load.measure_in_threads::<File>(peer, layout, time),
            }
        };
        policies::trial(case, &cpus, selection.policies, measure)
    });
    let mut results = Results::new(Machine::this(&cpus), costs);
    results.machine.modelled = true;
    crate::measure(trials.collect::<Result<_>>()?, results, options)
}
