// SPDX-License-Identifier: GPL-2.0

//! Runs one session after another, and chooses what each is made of.

use fastrand::Rng;
use suite::{prelude::*, takeover::marked, task::catch};

use crate::{
    WORKERS,
    flips::Phase,
    hang::POLL,
    pipes::Origin,
    relay::Relay,
    session::{Plan, Session},
    shared::Count,
    state::State,
};

pub struct Worker<'a> {
    pub number: usize,
    pub state: &'a State,
    pub pulse: &'a Count,
}

impl Worker<'_> {
    /// Half of the workers have the mark of `bsdpipe run`, so that `takeover=launched` gives pipes of both kinds.
    pub fn is_launched(&self) -> bool {
        self.number & 1 == 1
    }
}

pub fn run(number: usize, state: &State, mut random: Rng, pulse: &Count) {
    catch(Signal::SIGUSR1);
    let worker = Worker {
        number,
        state,
        pulse,
    };
    let marks = match worker.is_launched() {
        true => abi::BSDPIPE_PER_LAUNCHED,
        false => 0,
    };
    // The relays take turns, so that even a short run has them all. Every third session has none.
    let turns = Relay::ALL
        .iter()
        .cycle()
        .skip(number * Relay::ALL.len() / WORKERS);
    let mut turns = turns.copied();
    marked(marks, || {
        for round in (number..).take_while(|_| state.goes_on()) {
            // A generator for each session, since how much one draws depends on the timing.
            let mut random = random.fork();
            let phase = Phase::latest(state);
            let first = (round % 3 != 0).then(|| match phase {
                Phase::All | Phase::Launched => turns.next().unwrap(),
                // A turn would be wasted on Linux's pipes.
                Phase::Off | Phase::Unhooked => Relay::Splice,
            });
            let mut plan = draw_plan(first, &mut random);
            adapt(&mut plan, phase, round);
            let (start, time) = (Instant::now(), plan.time);
            let bulk = if plan.is_bulk {
                abi::BSDPIPE_PER_BULK
            } else {
                0
            };
            let session = marked(marks | bulk, || Session::start(plan, &worker, &mut random));
            // However slow the machine, more of its time goes to the traffic than to starting processes.
            let least = match phase {
                Phase::All => 3 * start.elapsed(),
                _ => Duration::ZERO,
            };
            session.run(time.max(least), &mut random);
            state.tally.phases[phase as usize].sessions.add(1);
            // The hooks go sooner on a machine that Linux's pipes do not keep busy.
            let start = Instant::now();
            while [phase, Phase::latest(state)] == [Phase::Off; 2] && start.elapsed().as_secs() < 3
            {
                thread::sleep(POLL);
            }
        }
    });
}

fn draw_plan(first: Option<Relay>, random: &mut Rng) -> Plan {
    let mut relays = Vec::from_iter(first);
    if first.is_some() {
        // So that each relay meets the pages of every other. A daemon takes long to start, and waits for its turn.
        let others = Vec::from_iter(Relay::ALL.iter().filter(|relay| !relay.is_fuse()));
        relays.extend((0..random.usize(0..3)).map(|_| **random.choice(&others).unwrap()));
        random.shuffle(&mut relays);
    }
    let mut origins = Vec::new();
    while origins.len() <= relays.len() {
        let origin = match random.u8(0..10) {
            0..3 => Origin::PipeCall,
            3..6 => Origin::TmpfsFifo,
            6..9 => random.choice(Origin::MODULE).unwrap(),
            _ => Origin::Linux,
        };
        // A worker has one device, and Linux's pipe is of use only beside a bsdpipe.
        let is_once_only = matches!(origin, Origin::Device | Origin::Linux);
        if !(is_once_only && origins.contains(&origin)
            || origin == Origin::Linux && first.is_none())
        {
            origins.push(origin);
        }
    }
    Plan {
        splices: random.bool() || first.is_some(),
        is_bulk: random.u8(0..3) == 0,
        time: Duration::from_millis(random.u64(500..5000)),
        origins,
        relays,
    }
}

fn adapt(plan: &mut Plan, phase: Phase, round: usize) {
    match phase {
        Phase::All | Phase::Launched => {}
        // The module's own pipes would keep the hooks for ever. These are Linux's now, and so not worth much time.
        Phase::Off => {
            for origin in &mut plan.origins {
                if Origin::MODULE.contains(origin) {
                    *origin = Origin::TmpfsFifo;
                }
            }
            plan.time /= 8;
        }
        // Nothing else reaches the module now.
        Phase::Unhooked => {
            plan.origins = vec![Origin::MODULE[round % Origin::MODULE.len()]];
            plan.relays.clear();
            plan.splices = false;
        }
    }
}
