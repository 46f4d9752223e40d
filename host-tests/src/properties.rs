// SPDX-License-Identifier: GPL-2.0

//! Property tests. They are seeded, so every run tries the same cases; `PROPTEST_RNG_SEED` varies them.

mod policy;
mod sequences;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    let config = Config::default();
    let rng_seed = match config.rng_seed {
        RngSeed::Random => RngSeed::Fixed(1),
        chosen => chosen,
    };
    Config {
        cases: 2000,
        rng_seed,
        failure_persistence: None,
        ..config
    }
}
