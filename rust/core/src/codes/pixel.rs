//! The conversion of a threshold to one vector comparison, for each pixel type.

use super::reference::Average;
use super::sampler::load;
use super::{CHUNK_LEN, Threshold};
use fearless_simd::{f32x16, f64x8, prelude::*, u16x32};

/// A pixel type with a specialised implementation. A neighbour passes a threshold if
/// `to_operand(neighbour, centre) > bound`.
pub trait Pixel: Copy + Default + Send + Sync + From<u8> + Into<f64> + 'static {
    type Vector<S: Simd>: SimdBase<S, Element = Self>;
    /// One register of pixels. It may have fewer than the eight lanes that a mask byte requires.
    type Register<S: Simd>: SimdBase<S, Element = Self>;
    /// The part of a threshold's bound that is independent of the centre, precomputed.
    type BoundParameters: Copy + Send + Sync;
    const IS_INTEGER: bool;
    const MAX_VALUE: Self;

    fn prepare_bound(threshold: Threshold, relative: bool) -> Self::BoundParameters;

    /// Writes each centre's bound to `out`. Returns a bit mask of the centres whose bound is below
    /// the type's range, so that all their neighbours pass.
    fn compute_bounds<S: Simd>(
        simd: S,
        parameters: &Self::BoundParameters,
        centres: &[Self; CHUNK_LEN],
        out: &mut [Self; CHUNK_LEN],
    ) -> u64;

    fn to_operand<S: Simd>(neighbour: Self::Vector<S>, centre: Self::Vector<S>) -> Self::Vector<S>;

    /// Returns the lane-wise mean of up to 32 chunks.
    fn compute_average<'a>(
        count: usize,
        chunk_at: impl Fn(usize) -> &'a [Self; CHUNK_LEN],
    ) -> Average<Self>;

    /// Returns the sum of the lanes in `active_mask`, over up to 255 chunks.
    fn sum_active_lanes<'a>(
        chunks: impl Iterator<Item = &'a [Self; CHUNK_LEN]>,
        active_mask: u64,
    ) -> f64;
}

/// Returns one bit per pixel of a chunk. `compare` tests the vector that starts at a given lane.
#[inline(always)]
pub(super) fn collect_bits<S: Simd, P: Pixel>(
    compare: impl Fn(usize) -> <P::Vector<S> as SimdBase<S>>::Mask,
) -> u64 {
    let (lanes, mut bits) = (P::Vector::<S>::LEN, 0);
    for register in 0..CHUNK_LEN / lanes {
        bits |= compare(register * lanes).to_bitmask() << (register * lanes);
    }
    bits
}

/// Sums `chunks` lane by lane, in the wider type `W`.
#[inline(always)]
fn sum_lanes<'a, P: Pixel, W: Copy + Default + From<P> + std::ops::AddAssign>(
    chunks: impl Iterator<Item = &'a [P; CHUNK_LEN]>,
) -> [W; CHUNK_LEN] {
    let mut sums = [W::default(); CHUNK_LEN];
    for chunk in chunks {
        for (sum, &value) in sums.iter_mut().zip(chunk) {
            *sum += W::from(value);
        }
    }
    sums
}

/// Returns `values` with the lanes outside `active_mask` set to zero.
#[inline(always)]
fn zero_inactive_lanes<W: Default>(mut values: [W; CHUNK_LEN], active_mask: u64) -> [W; CHUNK_LEN] {
    let mut inactive_mask = !active_mask;
    while inactive_mask != 0 {
        values[inactive_mask.trailing_zeros() as usize] = W::default();
        inactive_mask &= inactive_mask - 1;
    }
    values
}

/// For a centre c, the bound is `c * slope + offset + sign * ((c * fraction) >> SHIFT)`.
#[derive(Clone, Copy)]
pub struct IntegerBoundParameters {
    relative: bool,
    slope: i32,
    offset: i32,
    sign: i32,
    fraction: u64,
}

impl IntegerBoundParameters {
    fn new(
        threshold: Threshold,
        relative: bool,
        max: f64,
        fraction: impl Fn(u128, u128) -> u64,
    ) -> Self {
        // For integers, d > t is d > floor(t), and d >= t is d > -floor(-t) - 1.
        let (sign, offset) = if threshold.strict { (1, 0) } else { (-1, -1) };
        let numerator = threshold.numerator * f64::from(sign);
        let quotient = (numerator / threshold.denominator).floor();
        let limit = if relative { 30_000.0 } else { max + 2.0 };
        let signed_quotient = sign * quotient.clamp(-limit, limit) as i32;
        let remainder = numerator.rem_euclid(threshold.denominator);
        let (slope, offset, fraction) = match relative {
            true => {
                (1 + signed_quotient, offset, fraction(remainder as _, threshold.denominator as _))
            }
            false => (1, offset + signed_quotient, 0),
        };
        Self { relative, slope, offset, sign, fraction }
    }
}

macro_rules! integer_pixel {
    ($pixel:ty, $vector:ty, $register:ty, $sum:ty, $wide:ty, $shift:expr, $fraction:expr) => {
        impl Pixel for $pixel {
            type Vector<S: Simd> = $vector;
            type Register<S: Simd> = $register;
            type BoundParameters = IntegerBoundParameters;
            const IS_INTEGER: bool = true;
            const MAX_VALUE: Self = Self::MAX;

            fn prepare_bound(threshold: Threshold, relative: bool) -> IntegerBoundParameters {
                IntegerBoundParameters::new(threshold, relative, Self::MAX.into(), $fraction)
            }

            #[inline(always)]
            fn compute_bounds<S: Simd>(
                simd: S,
                parameters: &IntegerBoundParameters,
                centres: &[Self; CHUNK_LEN],
                out: &mut [Self; CHUNK_LEN],
            ) -> u64 {
                let max = i32::from(Self::MAX);
                // The largest centre value whose bound is negative.
                let last_negative;
                if parameters.relative {
                    for (bound, &c) in out.iter_mut().zip(centres) {
                        let fractional =
                            ((<$wide>::from(c) * parameters.fraction as $wide) >> $shift) as i32;
                        let exact = i32::from(c) * parameters.slope
                            + parameters.offset
                            + parameters.sign * fractional;
                        *bound = exact.clamp(0, max) as Self;
                    }
                    // At c = 0 the bound is the offset. For c > 0, it is negative only for a
                    // threshold of -100% or less.
                    let is_always_negative = parameters.slope + parameters.offset < 0;
                    if is_always_negative && parameters.offset == 0 {
                        return !compare_at_most(simd, centres, 0);
                    }
                    last_negative = if is_always_negative { max } else { -1 - parameters.offset };
                } else {
                    let increment = parameters.offset.clamp(0, max) as Self;
                    let decrement = (-parameters.offset).clamp(0, max) as Self;
                    for (bound, &c) in out.iter_mut().zip(centres) {
                        *bound = c.saturating_add(increment).saturating_sub(decrement);
                    }
                    last_negative = (-1 - parameters.offset).min(max);
                }
                Self::try_from(last_negative).map_or(0, |last| compare_at_most(simd, centres, last))
            }

            #[inline(always)]
            fn to_operand<S: Simd>(neighbour: $vector, _: $vector) -> $vector {
                neighbour
            }

            #[inline(always)]
            fn compute_average<'a>(
                count: usize,
                chunk_at: impl Fn(usize) -> &'a [Self; CHUNK_LEN],
            ) -> Average<Self> {
                // The error of the rounded-up reciprocal is below 1 / count for any sum of 32
                // pixels.
                let reciprocal = (<$wide>::pow(2, $shift)).div_ceil(count as $wide);
                let (mut base, mut remainder) = ([0; CHUNK_LEN], [0; CHUNK_LEN]);
                for (i, sum) in
                    sum_lanes::<Self, $sum>((0..count).map(chunk_at)).into_iter().enumerate()
                {
                    let value = ((<$wide>::from(sum) * reciprocal) >> $shift) as $sum;
                    (base[i], remainder[i]) =
                        (value as Self, (sum - value * count as $sum) as Self);
                }
                Average { base, remainder, count: count as u8 }
            }

            #[inline(always)]
            fn sum_active_lanes<'a>(
                chunks: impl Iterator<Item = &'a [Self; CHUNK_LEN]>,
                active_mask: u64,
            ) -> f64 {
                zero_inactive_lanes(sum_lanes::<Self, $sum>(chunks), active_mask)
                    .iter()
                    .map(|&sum| u32::from(sum))
                    .sum::<u32>()
                    .into()
            }
        }
    };
}

// The smallest multiplier that yields floor(c * remainder / denominator) for every c. It never
// yields more, because fractions with denominators up to 255 differ by more than 2^-23.
integer_pixel!(u8, S::u8s, S::u8s, u16, u32, 23, |remainder, denominator| {
    let min_multiplier = |c: u64| ((c * remainder as u64 / denominator as u64) << 23).div_ceil(c);
    (1..=255).map(min_multiplier).max().unwrap_or(0)
});
// The error of rounding up is below 65535 / 2^47, which is less than 1 / denominator for any
// denominator.
integer_pixel!(u16, u16x32<S>, S::u16s, u32, u64, 47, |remainder, denominator| {
    (remainder << 47).div_ceil(denominator) as u64
});

#[inline(always)]
fn compare_at_most<S: Simd, P: Pixel>(simd: S, centres: &[P; CHUNK_LEN], limit: P) -> u64 {
    let limit = P::Vector::splat(simd, limit);
    collect_bits::<S, P>(
        #[inline(always)]
        |lane| load(simd, centres, lane).simd_le(limit),
    )
}

macro_rules! float_pixel {
    ($pixel:ty, $vector:ty, $register:ty, $signed:ty, $scale:expr) => {
        impl Pixel for $pixel {
            type Vector<S: Simd> = $vector;
            type Register<S: Simd> = $register;
            type BoundParameters = (Threshold, bool);
            const IS_INTEGER: bool = false;
            const MAX_VALUE: Self = Self::INFINITY;

            fn prepare_bound(threshold: Threshold, relative: bool) -> Self::BoundParameters {
                (threshold, relative)
            }

            #[inline(always)]
            fn compute_bounds<S: Simd>(
                _: S,
                &(threshold, relative): &Self::BoundParameters,
                centres: &[Self; CHUNK_LEN],
                out: &mut [Self; CHUNK_LEN],
            ) -> u64 {
                // d >= t is d > the next float below t. This is a branchless `next_down`.
                let step = <$signed>::from(!threshold.strict);
                let next_down = |t: Self| {
                    let t = if t == 0.0 { -0.0 } else { t };
                    let bits = t.to_bits() as $signed;
                    let lowered =
                        Self::from_bits((bits + if bits < 0 { step } else { -step }) as _);
                    lowered.max(Self::NEG_INFINITY)
                };
                if relative {
                    for (bound, &centre) in out.iter_mut().zip(centres) {
                        *bound = next_down($scale(centre, threshold));
                    }
                } else {
                    out.fill(next_down(threshold.numerator as Self));
                }
                0
            }

            #[inline(always)]
            fn to_operand<S: Simd>(neighbour: $vector, centre: $vector) -> $vector {
                neighbour - centre
            }

            #[inline(always)]
            fn compute_average<'a>(
                count: usize,
                chunk_at: impl Fn(usize) -> &'a [Self; CHUNK_LEN],
            ) -> Average<Self> {
                // Summing differences from the first chunk makes a constant region equal to its
                // mean.
                let (first, mut base) = (chunk_at(0), [0.0; CHUNK_LEN]);
                for other in (1..count).map(chunk_at) {
                    for (sum, (value, first)) in base.iter_mut().zip(other.iter().zip(first)) {
                        *sum += value - first;
                    }
                }
                for (sum, first) in base.iter_mut().zip(first) {
                    *sum += first * count as Self;
                }
                Average { base, remainder: [0.0; CHUNK_LEN], count: count as u8 }
            }

            #[inline(always)]
            fn sum_active_lanes<'a>(
                chunks: impl Iterator<Item = &'a [Self; CHUNK_LEN]>,
                active_mask: u64,
            ) -> f64 {
                zero_inactive_lanes(sum_lanes::<Self, f64>(chunks), active_mask).iter().sum()
            }
        }
    };
}

// Rounding the f64 product to f32 recovers an exact integer, such as 7% of 100.
float_pixel!(f32, f32x16<S>, S::f32s, i32, |centre: f32, threshold: Threshold| {
    (f64::from(centre) * (threshold.numerator / threshold.denominator)) as f32
});
float_pixel!(f64, f64x8<S>, S::f64s, i64, |centre: f64, threshold: Threshold| {
    centre * threshold.numerator / threshold.denominator
});
