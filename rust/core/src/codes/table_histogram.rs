//! Histograms under a lookup-table mapping, which requires each pixel's pattern.
//!
//! The most frequent patterns, all zeros and all ones, are counted 64 at a time. For the other
//! pixels, the bit planes are transposed so that a pattern is one load.

use super::comparisons::Plane;
use super::{SLOT_COUNT, Word};
use fearless_simd::{Level, dispatch, prelude::*};

/// Adds the pixels in `active_mask` to `counts`. Without `table`, each pattern is its own bin.
#[inline(never)]
pub(super) fn count_patterns(
    level: Level,
    plane: Plane,
    active_mask: &Word,
    table: Option<&[u32]>,
    counts: &mut [u64],
) {
    match plane.points() {
        ..=16 => {
            dispatch!(level, simd => count_simd::<_, 16>(simd, plane, active_mask, table, counts))
        }
        _ => {
            dispatch!(level, simd => count_simd::<_, 32>(simd, plane, active_mask, table, counts))
        }
    }
}

#[inline(always)]
fn count_simd<S: Simd, const BITS: usize>(
    simd: S,
    plane: Plane,
    active_mask: &Word,
    table: Option<&[u32]>,
    counts: &mut [u64],
) {
    let mut add_count = |pattern: u64, count: u32| {
        let bin = table.map_or(pattern as usize, |table| table[pattern as usize] as usize);
        if let Some(sum) = counts.get_mut(bin) {
            *sum += u64::from(count);
        }
    };
    let (mut patterns, mut any_set, mut all_set) = ([Word::ZERO; BITS], Word::ZERO, Word::ZERO);
    for slot in (0..SLOT_COUNT).step_by(S::u64s::LEN) {
        let (mut union, mut intersection) = (S::u64s::splat(simd, 0), active_mask.load(simd, slot));
        for (point, word) in patterns[..plane.points()].iter_mut().enumerate() {
            let bits = plane.bits(simd, point, slot);
            word.store::<S>(slot, bits);
            (union, intersection) = (union | bits, intersection & bits);
        }
        any_set.store::<S>(slot, union & active_mask.load(simd, slot));
        all_set.store::<S>(slot, intersection);
    }
    transpose_bits(simd, &mut patterns);
    let count_ones = |word: &Word| word.0.iter().map(|slot| slot.count_ones()).sum::<u32>();
    add_count(0, count_ones(active_mask) - count_ones(&any_set));
    add_count((1 << plane.points()) - 1, count_ones(&all_set));
    for slot in 0..SLOT_COUNT {
        let mut mixed = any_set.0[slot] & !all_set.0[slot];
        while mixed != 0 {
            let lane = mixed.trailing_zeros() as usize;
            add_count(patterns[lane % BITS].0[slot] >> (lane / BITS * BITS) & ((1 << BITS) - 1), 1);
            mixed &= mixed - 1;
        }
    }
}

/// Transposes each square bit matrix of side `rows.len()`, by swapping successively smaller blocks
/// across the diagonal (Warren, Hacker's Delight, 7-3).
#[inline(always)]
fn transpose_bits<S: Simd>(simd: S, rows: &mut [Word]) {
    swap_blocks::<S, 16>(simd, rows);
    swap_blocks::<S, 8>(simd, rows);
    swap_blocks::<S, 4>(simd, rows);
    swap_blocks::<S, 2>(simd, rows);
    swap_blocks::<S, 1>(simd, rows);
}

#[inline(always)]
fn swap_blocks<S: Simd, const SIDE: usize>(simd: S, rows: &mut [Word]) {
    // The low `SIDE` bits of every `2 * SIDE`.
    let low_mask = u64::MAX / ((1 << SIDE) + 1);
    for block in rows.chunks_exact_mut(2 * SIDE) {
        let (upper, lower) = block.split_at_mut(SIDE);
        for (upper, lower) in upper.iter_mut().zip(lower) {
            for slot in (0..SLOT_COUNT).step_by(S::u64s::LEN) {
                let (a, b) = (upper.load(simd, slot), lower.load(simd, slot));
                let delta = ((a >> SIDE as u32) ^ b) & low_mask;
                upper.store::<S>(slot, a ^ (delta << SIDE as u32));
                lower.store::<S>(slot, b ^ delta);
            }
        }
    }
}
