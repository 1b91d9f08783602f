//! The median of each centre's neighbours.
//!
//! Each half of the ring is sorted. Comparing one half in ascending order with the other in
//! descending order then separates the lower half of all values from the upper, as in Batcher's
//! bitonic merge.

use super::reference::{Average, MAX_POINTS};
use super::sampler::Neighbours;
use super::{Aligned, CHUNK_LEN, Pixel};
use fearless_simd::prelude::*;

const MAX_HALF_POINTS: usize = MAX_POINTS / 2;

/// Returns the mean of the two middle values, which are identical for an odd number of neighbours.
#[inline(always)]
pub(super) fn compute_median<S: Simd, P: Pixel>(
    simd: S,
    ring: &Neighbours<P>,
    scratch_buffer: &mut [Aligned<P>],
) -> Average<P> {
    let (points, half, lanes) = (ring.len(), ring.len().div_ceil(2), P::Register::<S>::LEN);
    for (offsets, out) in ring.offsets.chunks(half).zip(scratch_buffer.chunks_mut(half)) {
        for lane in (0..CHUNK_LEN).step_by(lanes) {
            sort_neighbours(simd, ring, offsets, lane, out);
        }
    }
    let ((first, second), is_odd) = (scratch_buffer[..points].split_at(half), points % 2 == 1);
    let mut middle = [Aligned([P::default(); CHUNK_LEN]); 2];
    for lane in (0..CHUNK_LEN).step_by(lanes) {
        let load_lanes =
            |chunk: &Aligned<P>| P::Register::from_slice(simd, &chunk.0[lane..lane + lanes]);
        // In an odd ring, the minimum of the longer half is unpaired and belongs to the lower half.
        let mut lower = if is_odd {
            load_lanes(&first[0])
        } else {
            load_lanes(&first[0]).min(load_lanes(&second[0]))
        };
        let mut upper = P::Register::splat(simd, P::MAX_VALUE);
        for (a, b) in first.iter().rev().zip(second) {
            (lower, upper) = (
                lower.max(load_lanes(a).min(load_lanes(b))),
                upper.min(load_lanes(a).max(load_lanes(b))),
            );
        }
        lower.store_slice(&mut middle[0].0[lane..lane + lanes]);
        if is_odd { lower } else { upper }.store_slice(&mut middle[1].0[lane..lane + lanes]);
    }
    P::compute_average(2, |i| &middle[i].0)
}

/// Insertion-sorts the neighbours at `offsets`. It is unrolled, so that the values stay in
/// registers.
#[inline(always)]
fn sort_neighbours<S: Simd, P: Pixel>(
    simd: S,
    ring: &Neighbours<P>,
    offsets: &[usize],
    lane: usize,
    out: &mut [Aligned<P>],
) {
    let lanes = lane..lane + P::Register::<S>::LEN;
    let mut sorted = [P::Register::splat(simd, P::default()); MAX_HALF_POINTS];
    macro_rules! unroll {
        ($($count:literal)+) => {
            'inserting: {$(
                let Some(&offset) = offsets.get($count) else { break 'inserting };
                let chunk = &ring.chunk_at_offset(offset)[lanes.clone()];
                let mut value = P::Register::from_slice(simd, chunk);
                for element in &mut sorted[..$count] {
                    (*element, value) = (value.min(*element), value.max(*element));
                }
                sorted[$count] = value;
            )+}
            $(
                let Some(chunk) = out.get_mut($count) else { return };
                sorted[$count].store_slice(&mut chunk.0[lanes.clone()]);
            )+
        };
    }
    unroll!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
}
