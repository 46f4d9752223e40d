// SPDX-License-Identifier: GPL-2.0

//! A peer, the parameters that it runs under, and the path that its bytes must then take.

use anyhow::{Result, ensure};
use bsdpipe::parameters::Direct;
use bsdpipe_rig::{Peer, Traffic};

use crate::parameters::Tuning;
use crate::results::{Cell, Role, Series};
use crate::units;

/// Under the BSD rule only a write that finds the ring full, or a signal pending, is copied.
const NEARLY_ALL: f64 = 0.9;

#[derive(Clone, Copy)]
pub struct Contender {
    pub name: &'static str,
    pub peer: Peer,
    /// With none the parameters stay as they are, and the writes must be too small to go direct.
    pub tuning: Option<Tuning>,
}

impl Contender {
    pub const BSDPIPE: Self = Self::plain(Peer::BsdPair);
    pub const PIPE: Self = Self::plain(Peer::Pipe);
    pub const SOCKET: Self = Self::plain(Peer::Socket);
    pub const RING: Self = Self::tuned("ring", Tuning::RING);
    pub const DIRECT: Self = Self::tuned("direct", Tuning::direct_from(1));
    pub const DEFAULT: Self = Self::tuned("default", Tuning::DEFAULT);

    pub const fn plain(peer: Peer) -> Self {
        Self {
            name: peer.name(),
            peer,
            tuning: None,
        }
    }

    pub const fn tuned(name: &'static str, tuning: Tuning) -> Self {
        Self {
            name,
            peer: Peer::BsdPair,
            tuning: Some(tuning),
        }
    }

    /// An empty cell with a series for each.
    pub fn cell(work: &str, unit: &str, contenders: &[Self]) -> Cell {
        let series = contenders
            .iter()
            .map(|contender| Series::new(contender.name, Role::of(contender.peer)));
        Cell::new(work, unit, series)
    }

    /// Only bsdpipe has paths, and `traffic`.
    pub fn check_path(&self, write_size: u64, traffic: Option<Traffic>) -> Result<()> {
        let Some(traffic) = traffic else {
            return Ok(());
        };
        let Tuning {
            direct, mindirect, ..
        } = self.tuning.unwrap_or(Tuning::RING);
        let (share, percent) = (
            traffic.direct_share(),
            units::percent(traffic.direct_share()),
        );
        if mindirect == 0 || write_size < mindirect {
            ensure!(
                traffic.direct_bytes == 0,
                "{percent} of the bytes went direct, and none should have; \
                 leave the module's parameters at their defaults"
            );
        } else if direct == Direct::Always {
            ensure!(
                share >= NEARLY_ALL,
                "{percent} of the bytes went direct, and all should have; is max_user_pinned too small?"
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_claimed_path_passes() {
        let passes = |contender: Contender, size| {
            [0, 50, 100].map(|direct_bytes| {
                let traffic = Traffic {
                    bytes: 100,
                    direct_bytes,
                    ..Traffic::default()
                };
                contender.check_path(size, Some(traffic)).is_ok()
            })
        };
        let from_8192 = Contender::tuned("", Tuning::direct_from(8192));
        assert_eq!(passes(Contender::RING, 65536), [true, false, false]);
        assert_eq!(passes(Contender::BSDPIPE, 1), [true, false, false]);
        assert_eq!(passes(from_8192, 8191), [true, false, false]);
        assert_eq!(passes(from_8192, 8192), [false, false, true]);
        assert_eq!(passes(Contender::DEFAULT, 65536), [true; 3]);
    }
}
