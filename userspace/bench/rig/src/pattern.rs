// SPDX-License-Identifier: GPL-2.0

//! The data: a stamp in every cache line that depends on the line's place in the stream.
//!
//! So the writer dirties and the reader touches every line, as real programs do, and a line that
//! is lost, repeated or stale is noticed however the reads divide the stream.

use std::ops::Range;

use anyhow::{Result, bail};

const CACHE_LINE: usize = 64;
/// A stamp is the top byte of a multiple of this, 2^64 over the golden ratio.
const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

/// One side's place in the stream.
#[derive(Clone, Copy)]
pub struct Pattern {
    stride_log2: u32,
    period: u64,
    position: u64,
}

/// The stamps in a part of a buffer.
struct Run {
    bytes: Range<usize>,
    multiple: u64,
}

impl Pattern {
    /// A stream that never repeats. Writes of under a cache line have every byte stamped.
    pub fn new(write_size: usize) -> Self {
        let stride = if write_size < CACHE_LINE {
            1
        } else {
            CACHE_LINE
        };
        Self {
            stride_log2: stride.ilog2(),
            period: u64::MAX,
            position: 0,
        }
    }

    /// The same stream, starting again every `period` bytes.
    pub fn repeating(self, period: usize) -> Self {
        let period = period as u64;
        Self { period, ..self }
    }

    /// Makes `buffer` the next part of the stream.
    pub fn stamp(&mut self, buffer: &mut [u8]) {
        let stride = 1 << self.stride_log2;
        let mut done = 0;
        while done < buffer.len() {
            let Run {
                bytes,
                mut multiple,
            } = self.next_run(done..buffer.len());
            done = bytes.end;
            for byte in buffer[bytes].iter_mut().step_by(stride) {
                multiple = multiple.wrapping_add(STEP);
                *byte = (multiple >> 56) as u8;
            }
        }
    }

    /// Fails unless `buffer` is the next part of the stream.
    pub fn check(&mut self, buffer: &[u8]) -> Result<()> {
        let stride = 1 << self.stride_log2;
        let (start, mut done, mut difference) = (self.position, 0, 0);
        while done < buffer.len() {
            let Run {
                bytes,
                mut multiple,
            } = self.next_run(done..buffer.len());
            done = bytes.end;
            for byte in buffer[bytes].iter().step_by(stride) {
                multiple = multiple.wrapping_add(STEP);
                difference |= byte ^ (multiple >> 56) as u8;
            }
        }
        if difference != 0 {
            bail!("wrong data in the {done} bytes read at offset {start}");
        }
        Ok(())
    }

    /// Advances over as much of `rest` as lies in the current period.
    fn next_run(&mut self, rest: Range<usize>) -> Run {
        let length = (self.period - self.position).min(rest.len() as u64);
        let index = (self.position + (1 << self.stride_log2) - 1) >> self.stride_log2;
        let skip = ((index << self.stride_log2) - self.position).min(length);
        self.position += length;
        if self.position == self.period {
            self.position = 0;
        }
        Run {
            bytes: rest.start + skip as usize..rest.start + length as usize,
            multiple: index.wrapping_mul(STEP),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(mut pattern: Pattern, write_size: usize) -> Vec<u8> {
        let mut stream = vec![0; 8192];
        stream
            .chunks_mut(write_size)
            .for_each(|chunk| pattern.stamp(chunk));
        stream
    }

    #[test]
    fn reads_may_divide_the_stream_anywhere() {
        for write_size in [1, 63, 64, 100, 4096] {
            let endless = Pattern::new(write_size);
            for pattern in [
                endless,
                endless.repeating(write_size),
                endless.repeating(1000),
            ] {
                let stream = written(pattern, write_size);
                for read_size in [1, 7, 64, 65, 8192] {
                    let mut reader = pattern;
                    assert!(
                        stream
                            .chunks(read_size)
                            .all(|chunk| reader.check(chunk).is_ok())
                    );
                }
            }
        }
    }

    #[test]
    fn damage_to_any_line_is_noticed() {
        let stream = written(Pattern::new(512), 512);
        for start in (0..stream.len()).step_by(CACHE_LINE) {
            let mut damaged = stream.clone();
            damaged[start] ^= 1;
            assert!(Pattern::new(512).check(&damaged).is_err());
        }
    }

    #[test]
    fn a_lost_write_is_noticed() {
        for size in [1, 64, 4096] {
            let stream = written(Pattern::new(size), size);
            assert!(Pattern::new(size).check(&stream[size..2 * size]).is_err());
        }
    }

    #[test]
    fn repeating_writes_are_all_alike() {
        let stream = written(Pattern::new(512).repeating(512), 512);
        assert!(stream.chunks(512).all(|chunk| *chunk == stream[..512]));
    }
}
