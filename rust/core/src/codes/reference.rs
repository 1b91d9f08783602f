//! Comparison of neighbours with a reference other than the centre.

use super::median::compute_median;
use super::pixel::collect_bits;
use super::sampler::{Neighbours, load};
use super::{Aligned, CHUNK_LEN, Pixel, Ring, Threshold, Word};
use fearless_simd::prelude::*;

/// The maximum number of neighbours if the reference is not the centre.
pub(super) const MAX_POINTS: usize = 32;

/// The value that is subtracted from a neighbour to give its difference d.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reference {
    Centre,
    /// The diametrically opposite neighbour. Each pair is compared once, and gives one bit.
    Opposite,
    Next,
    Mean,
    /// With an even number of neighbours, the mean of the middle two.
    Median,
}

impl Reference {
    pub(super) fn is_average(self) -> bool {
        matches!(self, Self::Mean | Self::Median)
    }

    /// The number of pixels that the reference is the mean of.
    pub(super) fn divisor(self, points: usize) -> u8 {
        match self {
            Self::Mean => points as u8,
            Self::Median => 2,
            _ => 1,
        }
    }

    /// The chunk that neighbour `point` is compared with, under `Opposite` or `Next`.
    #[inline(always)]
    fn partner<'a, P>(self, ring: &Neighbours<'a, P>, point: usize) -> &'a [P; CHUNK_LEN] {
        let partner = point + if self == Self::Opposite { ring.len() / 2 } else { 1 };
        ring.chunk_at(if partner == ring.len() { 0 } else { partner })
    }

    /// `scratch_buffer` has one chunk per neighbour.
    #[inline(always)]
    fn compute_average<S: Simd, P: Pixel>(
        self,
        simd: S,
        ring: &Neighbours<P>,
        scratch_buffer: &mut [Aligned<P>],
    ) -> Average<P> {
        if self == Self::Median {
            compute_median(simd, ring, scratch_buffer)
        } else {
            P::compute_average(ring.len(), |point| ring.chunk_at(point))
        }
    }
}

/// The mean of `count` chunks, in a form that keeps ties exact. For integers, it is
/// `base + remainder / count`. For floats, `base` is the sum, and neighbours are multiplied by
/// `count` before the comparison.
#[repr(C, align(64))]
pub struct Average<P> {
    pub base: [P; CHUNK_LEN],
    pub remainder: [P; CHUNK_LEN],
    pub count: u8,
}

/// A threshold, compiled for one pixel type and reference.
pub(super) struct CompiledThreshold<P: Pixel> {
    pub parameters: P::BoundParameters,
    relative: bool,
    /// An integer average is rounded up if its `remainder` is at least this value.
    round_up_remainder: u8,
    /// For paired references: `parameters` apply to −d, and the result of the comparison is
    /// inverted.
    is_negated: bool,
}

impl<P: Pixel> CompiledThreshold<P> {
    pub fn new(mut threshold: Threshold, relative: bool, ring: &Ring) -> Self {
        let divisor = ring.reference.divisor(ring.offsets.len());
        let (mut round_up_remainder, mut is_negated) = (divisor, false);
        if !relative && ring.reference.is_average() {
            // d > t is count·neighbour − sum > count·t. Snap a product like 10 × 0.7 to an integer.
            let count = f64::from(divisor);
            let product = count * threshold.numerator;
            let is_integer = (product - product.round()).abs() <= 1e-12 * product.abs();
            threshold.numerator = if is_integer { product.round() } else { product };
            if P::IS_INTEGER {
                // For integers, that is neighbour > floor((sum + max_failing) / count).
                let max_failing = if threshold.strict {
                    threshold.numerator.floor()
                } else {
                    threshold.numerator.ceil() - 1.0
                };
                threshold = Threshold {
                    numerator: max_failing.div_euclid(count),
                    strict: true,
                    ..threshold
                };
                round_up_remainder -= max_failing.rem_euclid(count) as u8;
            }
        } else if !relative && ring.reference != Reference::Centre {
            // Unsigned pixels can represent only the positive part of d, or of −d.
            is_negated =
                threshold.numerator < 0.0 || (threshold.numerator == 0.0 && !threshold.strict);
            if is_negated {
                threshold = Threshold {
                    numerator: -threshold.numerator,
                    strict: !threshold.strict,
                    ..threshold
                };
            }
        }
        Self {
            parameters: P::prepare_bound(threshold, relative),
            relative,
            round_up_remainder,
            is_negated,
        }
    }
}

/// For each threshold and bit, writes to `slot` whether neighbour − partner is below the threshold.
/// `scratch_buffer` has two chunks per bit.
#[inline(always)]
pub(super) fn compare_with_partners<'a, S: Simd, P: Pixel>(
    simd: S,
    reference: Reference,
    ring: &Neighbours<P>,
    scratch_buffer: &mut [Aligned<P>],
    outputs: impl Iterator<Item = (&'a CompiledThreshold<P>, &'a mut [Word])>,
    slot: usize,
) {
    let (positive_parts, negative_parts) = scratch_buffer.split_at_mut(scratch_buffer.len() / 2);
    for (point, (positive_parts, negative_parts)) in
        positive_parts.iter_mut().zip(negative_parts.iter_mut()).enumerate()
    {
        let (neighbours, partners) = (ring.chunk_at(point), reference.partner(ring, point));
        for lane in (0..CHUNK_LEN).step_by(P::Vector::<S>::LEN) {
            let (neighbour, subtrahend) =
                (load(simd, neighbours, lane), load(simd, partners, lane));
            store::<S, P>(neighbour.max(subtrahend) - subtrahend, positive_parts, lane);
            store::<S, P>(neighbour.max(subtrahend) - neighbour, negative_parts, lane);
        }
    }
    let (zeros, mut bounds) =
        (Aligned([P::default(); CHUNK_LEN]), Aligned([P::default(); CHUNK_LEN]));
    for (threshold, words) in outputs {
        if threshold.relative {
            for (point, word) in words.iter_mut().enumerate() {
                let (neighbours, partners) = (ring.chunk_at(point), reference.partner(ring, point));
                let all_pass =
                    P::compute_bounds(simd, &threshold.parameters, partners, &mut bounds.0);
                word.0[slot] = !all_pass
                    & compare_below_threshold::<S, P>(simd, neighbours, 1, partners, &bounds.0);
            }
            continue;
        }
        P::compute_bounds(simd, &threshold.parameters, &zeros.0, &mut bounds.0);
        let bound = P::Vector::splat(simd, bounds.0[0]);
        let (differences, flip) =
            if threshold.is_negated { (&*negative_parts, u64::MAX) } else { (&*positive_parts, 0) };
        for (word, Aligned(differences)) in words.iter_mut().zip(differences) {
            word.0[slot] = flip
                ^ collect_bits::<S, P>(
                    #[inline(always)]
                    |lane| load(simd, differences, lane).simd_le(bound),
                );
        }
    }
}

/// For each threshold and neighbour, writes to `slot` whether neighbour − average is below the
/// threshold.
#[inline(always)]
pub(super) fn compare_with_average<'a, S: Simd, P: Pixel>(
    simd: S,
    reference: Reference,
    ring: &Neighbours<P>,
    scratch_buffer: &mut [Aligned<P>],
    outputs: impl Iterator<Item = (&'a CompiledThreshold<P>, &'a mut [Word])>,
    slot: usize,
) {
    let Average { base, remainder, count } = &reference.compute_average(simd, ring, scratch_buffer);
    let (mut rounded, mut bounds) = (Aligned(*base), Aligned(*base));
    for (threshold, words) in outputs {
        if P::IS_INTEGER {
            let round_up_remainder = P::Vector::splat(simd, threshold.round_up_remainder.into());
            for lane in (0..CHUNK_LEN).step_by(P::Vector::<S>::LEN) {
                let (floor, is_rounded_up) = (
                    load(simd, base, lane),
                    load(simd, remainder, lane).simd_ge(round_up_remainder),
                );
                store::<S, P>(is_rounded_up.select(floor + P::from(1), floor), &mut rounded, lane);
            }
        }
        let all_pass = P::compute_bounds(simd, &threshold.parameters, &rounded.0, &mut bounds.0);
        for (word, &offset) in words.iter_mut().zip(ring.offsets) {
            word.0[slot] = !all_pass
                & compare_below_threshold::<S, P>(
                    simd,
                    ring.chunk_at_offset(offset),
                    *count,
                    base,
                    &bounds.0,
                );
        }
    }
}

/// Returns a bit mask of the `neighbours` that fail `bounds`. Floats are multiplied by `count`
/// first.
#[inline(always)]
fn compare_below_threshold<S: Simd, P: Pixel>(
    simd: S,
    neighbours: &[P; CHUNK_LEN],
    count: u8,
    references: &[P; CHUNK_LEN],
    bounds: &[P; CHUNK_LEN],
) -> u64 {
    collect_bits::<S, P>(
        #[inline(always)]
        |lane| {
            let neighbour = scale_neighbours::<S, P>(load(simd, neighbours, lane), count);
            P::to_operand(neighbour, load(simd, references, lane)).simd_le(load(simd, bounds, lane))
        },
    )
}

#[inline(always)]
fn scale_neighbours<S: Simd, P: Pixel>(neighbours: P::Vector<S>, count: u8) -> P::Vector<S> {
    if P::IS_INTEGER { neighbours } else { neighbours * P::from(count) }
}

#[inline(always)]
fn store<S: Simd, P: Pixel>(values: P::Vector<S>, chunk: &mut Aligned<P>, lane: usize) {
    values.store_slice(&mut chunk.0[lane..lane + P::Vector::<S>::LEN]);
}

/// Writes |d| times the reference's divisor to `out`, for each bit. An average requires float
/// pixels.
#[inline(always)]
pub(super) fn write_absolute_differences<S: Simd, P: Pixel>(
    simd: S,
    reference: Reference,
    ring: &Neighbours<P>,
    out: &mut [Aligned<P>],
) {
    let average;
    let mut common_reference = (reference == Reference::Centre).then_some((ring.centres, 1));
    if !P::IS_INTEGER && reference.is_average() {
        average = reference.compute_average(simd, ring, out);
        common_reference = Some((&average.base, average.count));
    }
    for (point, out) in out.iter_mut().enumerate() {
        let neighbours = ring.chunk_at(point);
        let (subtrahends, count) =
            common_reference.unwrap_or_else(|| (reference.partner(ring, point), 1));
        for lane in (0..CHUNK_LEN).step_by(P::Vector::<S>::LEN) {
            let neighbour = scale_neighbours::<S, P>(load(simd, neighbours, lane), count);
            let subtrahend = load(simd, subtrahends, lane);
            store::<S, P>(neighbour.max(subtrahend) - neighbour.min(subtrahend), out, lane);
        }
    }
}
