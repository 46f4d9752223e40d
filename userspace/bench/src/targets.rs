// SPDX-License-Identifier: GPL-2.0

//! What bsdpipe is meant to reach in each cell, by default and as a bulk pipe.

use bsdpipe_harness::{Peer, Placement, Shape};

use crate::case::Case;
use crate::results::{SLOWEST_STAGE, Target, metric};
use crate::units::{KIB, MIB};
use crate::work::Method;

/// Speeds over Linux's default pipe, on two CPUs and on one.
type Floors = [f64; 2];

/// A shape and a size, with the default's floors and a bulk pipe's.
const FLOORS: [(Shape, usize, Floors, Floors); 7] = [
    (Shape::Stream, 512, [1.2, 1.2], [1.2, 1.4]),
    (Shape::Stream, 4 * KIB, [1.5, 1.5], [1.8, 2.5]),
    (Shape::Stream, 64 * KIB, [5.0, 1.6], [6.0, 3.5]),
    (Shape::Stream, MIB, [7.0, 3.5], [9.0, 3.7]),
    (Shape::RoundTrip, 1, [15.0, 1.0], [15.0, 1.0]),
    (Shape::Request, 512, [1.0, 1.0], [1.0, 1.0]),
    (Shape::Request, 16 * KIB, [1.0, 1.0], [1.0, 1.0]),
];

/// The most CPU time of a side that only waits, over Linux's.
const WAITER_CPU: f64 = 1.1;
/// A real pipeline's least speed and most CPU time, over Linux's.
const PIPELINE_SPEED: f64 = 0.97;
const PIPELINE_CPU: f64 = 1.03;
/// The most time of two stages joined by a bulk pipe, over that of the slower alone.
const BULK_PIPELINE_TIME: f64 = 1.1;

/// The targets of one peer. Every way into bsdpipe but bulk has the default's.
pub fn of(case: &Case, peer: Peer) -> Vec<Target> {
    let Some(placement) = case.placement.filter(|_| peer.is_bsdpipe()) else {
        return Vec::new();
    };
    let (is_bulk, linux) = (peer == Peer::BsdBulk, Peer::Pipe.name());
    match case.work.method {
        Method::Pipeline(pipeline) if is_bulk => {
            let overlaps = pipeline.stages().count() == 2 && placement != Placement::One;
            let speed = Target::new(metric::RATE, SLOWEST_STAGE, 1.0 / BULK_PIPELINE_TIME);
            let cpu = Target::new(metric::CPU_NS, linux, 1.0);
            overlaps.then_some(speed).into_iter().chain([cpu]).collect()
        }
        Method::Pipeline(_) => vec![
            Target::new(metric::RATE, linux, PIPELINE_SPEED),
            Target::new(metric::CPU_NS, linux, PIPELINE_CPU),
        ],
        _ if placement == Placement::Unpinned => Vec::new(),
        Method::Load(shape) if shape.is_paced() => {
            vec![Target::new(metric::WAITER_CPU_NS, linux, WAITER_CPU)]
        }
        Method::Load(shape) if shape.splices() => {
            let equal = if is_bulk { Peer::LargePipe } else { Peer::Pipe };
            vec![Target::new(metric::RATE, equal.name(), 1.0)]
        }
        Method::Load(shape) => {
            let rows = FLOORS
                .iter()
                .filter(|row| (row.0, Some(row.1)) == (shape, case.size));
            let floors = rows.map(|&(_, _, default, bulk)| if is_bulk { bulk } else { default });
            let floor = floors.map(|[two, one]| {
                if placement == Placement::Two {
                    two
                } else {
                    one
                }
            });
            floor
                .map(|floor| Target::new(metric::RATE, linux, floor))
                .collect()
        }
        _ => Vec::new(),
    }
}
