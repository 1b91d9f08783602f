//! Code common to both matrix types: a window's pixels, distributions, and the mean over
//! directions.

use super::Lattice;
use crate::error::ensure;
use crate::{Result, Runtime};
use ndarray::{ArrayView2, s};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

/// The maximum number of intensity levels. A co-occurrence matrix of that size takes 16 MB.
pub const MAX_LEVELS: usize = 1024;
pub(super) const DIRECTIONS: usize = 4;

/// A count for each direction.
pub(super) type Counts = [u32; DIRECTIONS];

/// A window's intensity levels, starting at 1. Pixels outside the mask are 0, as is the padding on
/// the right and below, so that no neighbour access needs a boundary test.
pub(super) struct Patch {
    pub pixels: Vec<u16>,
    /// The index offsets of the neighbours: east, south-west, south and south-east.
    pub offsets: [usize; DIRECTIONS],
    /// The number of `pixels` before the padding below.
    pub len: usize,
    /// The range of levels in the window. It is empty if the window is outside the mask.
    pub levels: RangeInclusive<usize>,
    stride: usize,
}

impl Patch {
    fn new(lattice: Lattice, distance: usize) -> Self {
        let stride = lattice.width + distance;
        let row_offset = distance * stride;
        let len = lattice.height * stride;
        Self {
            pixels: vec![0; len + row_offset + distance],
            offsets: [distance, row_offset - distance, row_offset, row_offset + distance],
            len,
            levels: 0..=0,
            stride,
        }
    }

    fn load(&mut self, window: ArrayView2<u16>) {
        for (line, row) in self.pixels.chunks_exact_mut(self.stride).zip(window.outer_iter()) {
            row.assign_to(&mut line[..row.len()]);
        }
        let pixels = self.pixels[..self.len].iter();
        // Subtracting 1 wraps zeros to `u16::MAX`, so the minimum ignores them.
        let min_level = pixels.clone().fold(u16::MAX, |low, level| low.min(level.wrapping_sub(1)));
        let max_level = pixels.fold(0, |high, &level| level.max(high));
        self.levels = usize::from(min_level) + 1..=usize::from(max_level);
    }
}

/// One thread's state for one kind of matrix, with `N` features.
pub(super) trait Matrix<const N: usize>: Send {
    /// Returns the features of each direction, or `None` for one without pairs or runs.
    fn compute_features(&mut self, patch: &Patch) -> [Option<[f64; N]>; DIRECTIONS];
}

/// Writes each window's features to `out`, with shape (row, column, feature). A feature is averaged
/// over the directions in which it is defined, and is NaN if there are none.
pub(super) fn compute_window_features<const N: usize, M: Matrix<N>>(
    image: ArrayView2<u16>,
    (levels, distance): (usize, usize),
    lattice: Lattice,
    out: &mut [f64],
    runtime: Runtime,
    create_matrix: impl Fn() -> M + Sync,
) -> Result<()> {
    let (rows, columns) = lattice.shape(image.dim())?;
    let (actual, expected) = (out.len(), rows * columns * N);
    ensure!(
        actual == expected,
        "`out` has {actual} elements; expected {expected}, one per window and feature."
    );
    ensure!(levels <= MAX_LEVELS, "`levels` is {levels}; expected at most {MAX_LEVELS}.");
    let max_level = usize::from(image.fold(0, |a, &b| b.max(a)));
    ensure!(max_level <= levels, "The maximum level is {max_level}; expected at most {levels}.");
    ensure!(
        (1..=lattice.height.max(lattice.width)).contains(&distance),
        "`distance` is {distance}; expected 1 to the window's longer side, {}.",
        lattice.height.max(lattice.width)
    );
    runtime.limit_threads(rows * columns * lattice.height * lattice.width).run_jobs(
        out.as_chunks_mut::<N>().0.chunks_mut(columns).enumerate(),
        || (Patch::new(lattice, distance), create_matrix()),
        |(patch, matrix), (row, out)| {
            for (column, out) in out.iter_mut().enumerate() {
                let (y, x) = (row * lattice.step, column * lattice.step);
                patch.load(image.slice(s![y..y + lattice.height, x..x + lattice.width]));
                if patch.levels.is_empty() {
                    *out = [f64::NAN; N];
                    continue;
                }
                let by_direction = matrix.compute_features(patch);
                let by_direction = by_direction.iter().flatten();
                let count = by_direction.clone().count() as f64;
                *out = std::array::from_fn(|i| {
                    by_direction.clone().map(|f| f[i]).sum::<f64>() / count
                });
            }
        },
    );
    Ok(())
}

/// A lookup table of n·log₂ n. The entropy of counts n that sum to N is
/// (N·log₂ N − Σ n·log₂ n) / N.
#[derive(Clone, Copy)]
pub(super) struct EntropyTable(&'static [f64]);

impl EntropyTable {
    pub fn new() -> Self {
        // Enough for every count in a window of 45×45.
        static TABLE: LazyLock<Vec<f64>> =
            LazyLock::new(|| (0..4096).map(EntropyTable::compute_n_log_n).collect());
        Self(&TABLE)
    }

    #[inline(always)]
    pub fn n_log_n(self, count: u32) -> f64 {
        self.0.get(count as usize).copied().unwrap_or_else(|| Self::compute_n_log_n(count))
    }

    /// Returns the entropy in bits, from the counts' `total` and the `sum` of their `n_log_n`.
    pub fn entropy(self, total: u32, sum: f64) -> f64 {
        (self.n_log_n(total) - sum) / f64::from(total)
    }

    #[cold]
    fn compute_n_log_n(count: u32) -> f64 {
        f64::from(count) * f64::from(count.max(1)).log2()
    }
}

/// One direction's counts of the integers from `first` upward.
#[derive(Clone, Copy)]
pub(super) struct Distribution<'a> {
    counts: &'a [Counts],
    direction: usize,
    first: usize,
    pub total: u32,
}

impl<'a> Distribution<'a> {
    pub fn new(counts: &'a [Counts], direction: usize, first: usize) -> Self {
        Self { counts, direction, first, total: counts.iter().map(|c| c[direction]).sum() }
    }

    fn counts(self) -> impl Iterator<Item = u32> {
        self.counts.iter().map(move |counts| counts[self.direction])
    }

    /// The expected value of `function`.
    pub fn mean(self, function: impl Fn(f64) -> f64) -> f64 {
        let term = |(count, value): (u32, u32)| f64::from(count) * function(value.into());
        self.counts().zip(self.first as u32..).map(term).sum::<f64>() / f64::from(self.total)
    }

    pub fn variance(self) -> f64 {
        let mean = self.mean(|value| value);
        self.mean(|value| (value - mean).powi(2))
    }

    pub fn entropy(self, entropy_table: EntropyTable) -> f64 {
        entropy_table
            .entropy(self.total, self.counts().map(|count| entropy_table.n_log_n(count)).sum())
    }

    /// The sum of the squared probabilities.
    pub fn uniformity(self) -> f64 {
        let squares: f64 = self.counts().map(|count| f64::from(count).powi(2)).sum();
        squares / f64::from(self.total).powi(2)
    }
}
