//! The quantiles and the mean of |d|, over every neighbour of every centre in the mask.

use super::band::{Band, PixelChunk};
use super::pixel::collect_bits;
use super::sampler::{Bilinear, Nearest, NeighbourBuffer, Sampler, load};
use super::scan::BandScanner;
use super::{Aligned, CHUNK_LEN, Pixel, Ring, reference};
use crate::error::ensure;
use crate::{Error, Result, Runtime};
use fearless_simd::{Level, dispatch, prelude::*};
use ndarray::ArrayView2;

/// The number of values sampled from each visited chunk.
const SAMPLES_PER_CHUNK: usize = 8;

#[derive(Clone, Copy, Debug)]
pub enum Statistic<'a> {
    /// Interpolated linearly between order statistics, as in NumPy. Non-integer differences are
    /// rounded to `f32`.
    Quantiles(&'a [f64]),
    Mean,
}

/// Returns the values of `statistic`. If the reference is an average, `T` must be a float.
pub fn compute_difference_statistics<T: Pixel>(
    image: ArrayView2<T>,
    mask: Option<ArrayView2<u8>>,
    ring: &Ring,
    statistic: Statistic,
    runtime: Runtime,
) -> Result<Vec<f64>> {
    ring.check()?;
    ring.check_pixel_type::<T>()?;
    let scanner = &BandScanner::new(image, mask, ring, runtime)?;
    let values = if ring.bilinear {
        statistic.compute::<T, Bilinear>(&AbsoluteDifferences {
            scanner,
            ring,
            sampler: Bilinear::new(ring),
        })?
    } else {
        statistic.compute::<T, Nearest<T>>(&AbsoluteDifferences {
            scanner,
            ring,
            sampler: Nearest::<T>::new(ring),
        })?
    };
    let divisor = f64::from(ring.reference.divisor(ring.offsets.len()));
    Ok(values.into_iter().map(|value| value / divisor).collect())
}

impl Statistic<'_> {
    fn compute<T: Pixel + Into<A::Pixel>, A: Sampler>(
        self,
        differences: &AbsoluteDifferences<T, A>,
    ) -> Result<Vec<f64>> {
        match self {
            Self::Quantiles(quantiles) => differences.compute_quantiles(quantiles),
            Self::Mean => differences.compute_mean().map(|mean| vec![mean]),
        }
    }
}

struct AbsoluteDifferences<'a, T, A> {
    scanner: &'a BandScanner<'a, T>,
    ring: &'a Ring,
    sampler: A,
}

/// A callback that receives a state, a chunk's |d| for each bit, and the chunk's active mask.
type ChunkVisitor<'a, M, P> = &'a (dyn Fn(&mut M, &[Aligned<P>], u64) + Sync);

impl<T: Pixel + Into<A::Pixel>, A: Sampler> AbsoluteDifferences<'_, T, A> {
    /// Visits every `stride`-th chunk. State is per band, so sums do not depend on the thread
    /// count.
    fn visit_chunks<M: Clone + Send>(
        &self,
        stride: usize,
        initial_state: M,
        visit: ChunkVisitor<M, A::Pixel>,
    ) -> Vec<M> {
        let (scanner, zeros) = (self.scanner, Aligned([A::Pixel::default(); CHUNK_LEN]));
        let mut states = vec![initial_state; scanner.bands().len()];
        scanner.runtime.run_jobs(
            scanner.bands().zip(&mut states),
            || (scanner.create_band_buffer(), vec![zeros; self.ring.bit_count()]),
            |(buffer, differences), (rows, state)| {
                scanner.load_band::<A>(buffer, rows);
                for &chunk in buffer.active_chunks.iter().step_by(stride) {
                    load_differences(
                        scanner.runtime.level,
                        &self.sampler,
                        self.ring,
                        &buffer.band,
                        chunk,
                        &mut buffer.neighbour_buffer,
                        differences,
                    );
                    visit(state, differences, chunk.active_mask);
                }
            },
        );
        states
    }

    fn compute_mean(&self) -> Result<f64> {
        let level = self.scanner.runtime.level;
        let bands = self.visit_chunks(1, (0.0, 0), &|(sum, count), differences, active_mask| {
            *sum += sum_differences(level, differences, active_mask);
            *count += differences.len() as u64 * u64::from(active_mask.count_ones());
        });
        let count: u64 = bands.iter().map(|band| band.1).sum();
        ensure!(count > 0, "`mask` selects 0 pixels; the mean requires at least 1.");
        Ok(bands.iter().map(|band| band.0).sum::<f64>() / count as f64)
    }

    /// Floyd and Rivest's selection: a sample brackets each quantile, and one pass then counts the
    /// values outside the bracket and stores those inside. If a bracket misses its quantile, the
    /// pass is repeated with wider brackets.
    fn compute_quantiles(&self, quantiles: &[f64]) -> Result<Vec<f64>> {
        let level = self.scanner.runtime.level;
        // An odd stride avoids sampling only some columns when a row has 2^n chunks.
        let stride = (self.scanner.image.len() / 200_000).min(5) | 1;
        let mut sample = self.visit_chunks(stride, Vec::new(), &sample_differences).concat();
        // Samples from one chunk are correlated, so only chunks count as independent. This margin
        // is two standard errors of a rank if they are identical, and about five on tissue.
        let mut margin = (SAMPLES_PER_CHUNK as f64 / sample.len() as f64).sqrt();
        loop {
            let make_bracket = |&q: &f64| Bracket::new(&mut sample, q - margin, q + margin);
            let initial_state: Vec<_> = quantiles.iter().map(make_bracket).collect();
            let bands =
                self.visit_chunks(1, initial_state, &|brackets, differences, active_mask| {
                    update_brackets(level, brackets, differences, active_mask)
                });
            let values = quantiles.iter().enumerate().map(|(i, &quantile)| {
                Bracket::merge(bands.iter().map(|brackets| &brackets[i])).select_quantile(quantile)
            });
            if let Some(values) = values.collect() {
                return Ok(values);
            }
            if margin > 1.0 {
                return Err(Error(format!(
                    "The quantiles {quantiles:?} of |d| are undefined: `mask` is empty, or the \
                     differences overflow."
                )));
            }
            margin *= 4.0;
        }
    }
}

#[inline(never)]
fn load_differences<A: Sampler>(
    level: Level,
    sampler: &A,
    ring: &Ring,
    band: &Band<A::Pixel>,
    chunk: PixelChunk,
    neighbour_buffer: &mut NeighbourBuffer<A::Pixel>,
    out: &mut [Aligned<A::Pixel>],
) {
    dispatch!(level, simd => {
        let neighbours = sampler.neighbours(simd, band, chunk, neighbour_buffer);
        reference::write_absolute_differences(simd, ring.reference, &neighbours, out);
    });
}

/// Appends active values to `sample`, each from a different lane and neighbour.
fn sample_differences<P: Pixel>(sample: &mut Vec<P>, differences: &[Aligned<P>], active_mask: u64) {
    for _ in 0..SAMPLES_PER_CHUNK {
        let rotation = (sample.len() * 9 % CHUNK_LEN) as u32;
        let lane =
            (rotation + active_mask.rotate_right(rotation).trailing_zeros()) as usize % CHUNK_LEN;
        sample.push(differences[sample.len() % differences.len()].0[lane]);
    }
}

#[inline(never)]
fn sum_differences<P: Pixel>(level: Level, differences: &[Aligned<P>], active_mask: u64) -> f64 {
    dispatch!(level, _ => {
        P::sum_active_lanes(differences.iter().map(|chunk| &chunk.0), active_mask)
    })
}

#[inline(never)]
fn update_brackets<P: Pixel>(
    level: Level,
    brackets: &mut [Bracket<P>],
    differences: &[Aligned<P>],
    active_mask: u64,
) {
    dispatch!(level, simd => for bracket in brackets.iter_mut() {
        bracket.add_values(simd, differences, active_mask);
    });
}

/// An interval, with counts of the values relative to its endpoints. Values equal to an endpoint
/// are counted but not stored, because integer images have millions of ties.
#[derive(Clone)]
struct Bracket<P> {
    low: P,
    high: P,
    /// The number of values in total, `>= low`, `> low`, `>= high` and `> high`.
    counts: [u64; 5],
    between: Vec<P>,
}

/// Returns the value at the zero-based `rank`.
fn select_rank<P: Pixel>(values: &mut [P], rank: usize) -> P {
    *values.select_nth_unstable_by(rank, |&a, &b| a.into().total_cmp(&b.into())).1
}

impl<P: Pixel> Bracket<P> {
    /// Spans the quantiles `from` to `to` of `sample`. An endpoint beyond 0 or 1 is unbounded.
    fn new(sample: &mut [P], from: f64, to: f64) -> Self {
        let mut value_at = |quantile: f64| {
            let rank = (quantile * sample.len() as f64) as usize;
            (quantile > 0.0 && rank < sample.len()).then(|| select_rank(sample, rank))
        };
        let (low, high) =
            (value_at(from).unwrap_or_default(), value_at(to).unwrap_or(P::MAX_VALUE));
        Self { low, high, counts: [0; 5], between: Vec::new() }
    }

    #[inline(always)]
    fn add_values<S: Simd>(&mut self, simd: S, differences: &[Aligned<P>], active_mask: u64) {
        let (low, high) = (P::Vector::splat(simd, self.low), P::Vector::splat(simd, self.high));
        let (is_degenerate, mut counts) = (self.low.into() == self.high.into(), self.counts);
        for Aligned(chunk) in differences {
            let compare_with = |endpoint: P::Vector<S>| {
                let at_least =
                    collect_bits::<S, P>(|lane| load(simd, chunk, lane).simd_ge(endpoint));
                let above = collect_bits::<S, P>(|lane| load(simd, chunk, lane).simd_gt(endpoint));
                [at_least & active_mask, above & active_mask]
            };
            let [at_least_low, above_low] = compare_with(low);
            let [at_least_high, above_high] =
                if is_degenerate { [at_least_low, above_low] } else { compare_with(high) };
            for (count, bits) in counts.iter_mut().zip([
                active_mask,
                at_least_low,
                above_low,
                at_least_high,
                above_high,
            ]) {
                *count += u64::from(bits.count_ones());
            }
            let mut between = above_low & !at_least_high;
            while between != 0 {
                self.between.push(chunk[between.trailing_zeros() as usize]);
                between &= between - 1;
            }
        }
        self.counts = counts;
    }

    fn merge<'a>(mut parts: impl Iterator<Item = &'a Self>) -> Self {
        let mut merged = parts.next().expect("an image has a band").clone();
        for part in parts {
            merged.counts = std::array::from_fn(|i| merged.counts[i] + part.counts[i]);
            merged.between.extend(&part.between);
        }
        merged
    }

    /// Returns `None` if `quantile` is outside the bracket.
    fn select_quantile(mut self, quantile: f64) -> Option<f64> {
        let position = quantile.clamp(0.0, 1.0) * self.counts[0].checked_sub(1)? as f64;
        let [_, below_low, through_low, below_high, through_high] =
            self.counts.map(|n| self.counts[0] - n);
        let mut value_at = |rank: f64| {
            let value = match rank as u64 {
                rank if rank < below_low || rank >= through_high => return None,
                rank if rank < through_low => self.low,
                rank if rank < below_high => {
                    select_rank(&mut self.between, (rank - through_low) as usize)
                }
                _ => self.high,
            };
            Some(f64::from(value.into() as f32))
        };
        let (lower, upper) = (value_at(position.floor())?, value_at(position.ceil())?);
        Some(lower + (upper - lower) * position.fract())
    }
}
