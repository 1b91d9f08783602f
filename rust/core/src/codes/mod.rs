//! Local pattern codes: one kernel for any offsets, intervals and mapping.
//!
//! The kernel is bit-sliced. Comparing a chunk of 64 centres with one neighbour produces one `u64`,
//! and eight chunks fill a [`Word`] of 512 pixels. riu2 and riu4 are then bitwise operations on
//! words, and a histogram bin is a population count, so those mappings need no per-pixel work.

mod band;
mod comparisons;
mod difference_statistics;
mod median;
mod output;
mod pixel;
mod reference;
mod sampler;
mod scan;
pub mod skimage;
mod table_histogram;
mod uniform;

pub use difference_statistics::{Statistic, compute_difference_statistics};
pub use output::Code;
pub use pixel::Pixel;
pub use reference::Reference;
pub use uniform::count_uniform_bins;

use crate::error::ensure;
use crate::{Result, Runtime};
use fearless_simd::prelude::*;
use ndarray::ArrayView2;
use sampler::{Bilinear, Nearest};
use scan::BandScanner;

/// The number of pixels in a chunk.
const CHUNK_LEN: usize = 64;
/// The number of `u64` slots in a word. Each holds the bits of one chunk.
const SLOT_COUNT: usize = 8;
/// The maximum number of neighbours that the counters of riu2 and riu4 support.
pub const MAX_POINTS: usize = 255;
/// The maximum offset of a neighbour from its centre along either axis, in pixels.
pub const MAX_OFFSET: f64 = 512.0;

/// One bit for each of 512 pixels.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Word([u64; SLOT_COUNT]);

/// A chunk of pixels aligned to a cache line, so that no vector load crosses a line boundary.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Aligned<P>([P; CHUNK_LEN]);

impl Word {
    const ZERO: Self = Self([0; SLOT_COUNT]);
    const ONES: Self = Self([u64::MAX; SLOT_COUNT]);

    /// Loads one register of slots, starting at `slot`.
    #[inline(always)]
    fn load<S: Simd>(&self, simd: S, slot: usize) -> S::u64s {
        S::u64s::from_slice(simd, &self.0[slot..slot + S::u64s::LEN])
    }

    #[inline(always)]
    fn store<S: Simd>(&mut self, slot: usize, bits: S::u64s) {
        bits.store_slice(&mut self.0[slot..slot + S::u64s::LEN]);
    }
}

/// The neighbours' offsets, as (column, row). They are integers unless `bilinear` is set.
#[derive(Clone, Debug)]
pub struct Ring {
    pub offsets: Vec<[f64; 2]>,
    pub bilinear: bool,
    pub reference: Reference,
}

/// The comparison `d >= threshold`, or `d > threshold` if `strict`, for `d = neighbour -
/// reference`.
///
/// The threshold is a fraction, so that relative thresholds tie exactly. In that case both parts
/// are integers, and the denominator is at most 10^9.
#[derive(Clone, Copy, Debug)]
pub struct Threshold {
    pub numerator: f64,
    pub denominator: f64,
    pub strict: bool,
}

/// The indices of the threshold that `d` must pass and of the one that it must fail. `None` is
/// unbounded.
pub type Interval = (Option<usize>, Option<usize>);

#[derive(Clone, Debug)]
pub struct Encoding {
    pub thresholds: Vec<Threshold>,
    /// For each plane, the intervals of `d` whose union sets a bit.
    pub planes: Vec<Vec<Interval>>,
    /// Whether thresholds are multiplied by the reference.
    pub relative: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Mapping<'a> {
    Riu2,
    Riu4,
    /// The pattern itself.
    Bits,
    /// The entry at the pattern's index.
    Table(&'a [u32]),
    /// The smallest of the pattern's rotations.
    MinRotation,
    /// scikit-image's `nri_uniform` numbering.
    NriUniform,
}

#[derive(Clone, Copy, Debug)]
pub struct Operator<'a> {
    pub ring: &'a Ring,
    pub encoding: &'a Encoding,
    pub mapping: Mapping<'a>,
}

impl Ring {
    fn check(&self) -> Result<()> {
        let points = self.offsets.len();
        ensure!(
            (1..=MAX_POINTS).contains(&points),
            "The ring has {points} neighbours; expected 1 to {MAX_POINTS}."
        );
        for offset in self.offsets.iter().flatten() {
            ensure!(
                offset.abs() <= MAX_OFFSET,
                "A neighbour's offset is {offset} pixels; expected at most {MAX_OFFSET} along \
                 either axis. Use a smaller ring."
            );
        }
        ensure!(
            self.reference == Reference::Centre || points <= reference::MAX_POINTS,
            "The reference {:?} supports at most {} neighbours, not {points}. Use fewer.",
            self.reference,
            reference::MAX_POINTS
        );
        ensure!(
            self.reference != Reference::Opposite || points.is_multiple_of(2),
            "The reference Opposite requires an even number of neighbours, not {points}."
        );
        Ok(())
    }

    /// Integer pixels can be compared with an average only under absolute thresholds.
    fn check_pixel_type<T: Pixel>(&self) -> Result<()> {
        ensure!(
            !T::IS_INTEGER || self.bilinear || !self.reference.is_average(),
            "The reference {:?} requires float pixels here, not {}. Convert the image.",
            self.reference,
            std::any::type_name::<T>()
        );
        Ok(())
    }

    /// The number of bits in a pattern.
    fn bit_count(&self) -> usize {
        self.offsets.len() / if self.reference == Reference::Opposite { 2 } else { 1 }
    }
}

impl Operator<'_> {
    fn check<T: Pixel>(&self) -> Result<()> {
        self.ring.check()?;
        if self.encoding.relative {
            self.ring.check_pixel_type::<T>()?;
        }
        let points = self.ring.bit_count();
        ensure!(
            points <= 32 || matches!(self.mapping, Mapping::Riu2 | Mapping::Riu4),
            "The mapping supports at most 32 neighbours, not {points}. Use fewer, or riu2 or riu4."
        );
        if let Mapping::Table(table) = self.mapping {
            ensure!(
                table.len() as u64 == 1 << points,
                "The lookup table has {} entries; expected {}, one per pattern of {points} bits.",
                table.len(),
                1u64 << points
            );
        }
        ensure!(
            self.encoding.planes.iter().all(|plane| !plane.is_empty()),
            "A plane has 0 intervals; expected at least 1."
        );
        let threshold_count = self.encoding.thresholds.len();
        let endpoints = self.encoding.planes.iter().flatten().flat_map(|&(low, high)| [low, high]);
        for index in endpoints.flatten() {
            ensure!(
                index < threshold_count,
                "An interval has threshold index {index}; expected less than {threshold_count}."
            );
        }
        Ok(())
    }

    /// Writes every pixel's codes to `out`, with shape (plane, row, column).
    pub fn encode<T: Pixel, C: Code>(
        &self,
        image: ArrayView2<T>,
        out: &mut [C],
        runtime: Runtime,
    ) -> Result<()> {
        self.check::<T>()?;
        let scanner = BandScanner::new(image, None, self.ring, runtime)?;
        if self.ring.bilinear {
            output::write_codes(&scanner, &Bilinear::new(self.ring), self, out)
        } else {
            output::write_codes::<T, Nearest<T>, C>(&scanner, &Nearest::new(self.ring), self, out)
        }
    }

    /// Adds the codes of the centres inside `mask` to `counts`, with shape (plane, bin).
    pub fn add_histogram<T: Pixel>(
        &self,
        image: ArrayView2<T>,
        mask: Option<ArrayView2<u8>>,
        counts: &mut [i64],
        runtime: Runtime,
    ) -> Result<()> {
        self.check::<T>()?;
        // Counts are independent of pixel order, so a column-major image is transposed and read
        // contiguously.
        if !self.ring.bilinear && image.t().is_standard_layout() && !image.is_standard_layout() {
            let offsets = self.ring.offsets.iter().map(|&[x, y]| [y, x]).collect();
            let transposed = Operator { ring: &Ring { offsets, ..*self.ring }, ..*self };
            let mask = mask.map(ArrayView2::reversed_axes);
            return transposed.add_histogram(image.reversed_axes(), mask, counts, runtime);
        }
        let scanner = BandScanner::new(image, mask, self.ring, runtime)?;
        if self.ring.bilinear {
            output::add_histogram(&scanner, &Bilinear::new(self.ring), self, counts)
        } else {
            output::add_histogram::<T, Nearest<T>>(&scanner, &Nearest::new(self.ring), self, counts)
        }
    }
}
