//! Features of the symmetric grey-level co-occurrence matrix (IBSI's family LFYI).
//!
//! Three features require the matrix cells. All others derive from the distributions of a pair's
//! first level, sum and difference, so the matrix is read once.

use super::Lattice;
use super::patch::{
    Counts, DIRECTIONS, Distribution, EntropyTable, Matrix, Patch, compute_window_features,
};
use crate::{Result, Runtime};
use ndarray::ArrayView2;
use std::mem::take;

const N: usize = 25;
pub const COOCCURRENCE_FEATURES: [&str; N] = [
    "joint_maximum",
    "joint_average",
    "joint_variance",
    "joint_entropy",
    "difference_average",
    "difference_variance",
    "difference_entropy",
    "sum_average",
    "sum_variance",
    "sum_entropy",
    "angular_second_moment",
    "contrast",
    "dissimilarity",
    "inverse_difference",
    "normalised_inverse_difference",
    "inverse_difference_moment",
    "normalised_inverse_difference_moment",
    "inverse_variance",
    "correlation",
    "autocorrelation",
    "cluster_tendency",
    "cluster_shade",
    "cluster_prominence",
    "information_correlation_1",
    "information_correlation_2",
];

/// Writes each window's features to `out`, with shape (row, column, feature). `image` contains 1 to
/// `levels` inside the mask and 0 outside. The pixels of a pair are `distance` rows, columns, or
/// both, apart.
pub fn compute_cooccurrence_features(
    image: ArrayView2<u16>,
    (levels, distance): (usize, usize),
    lattice: Lattice,
    out: &mut [f64],
    runtime: Runtime,
) -> Result<()> {
    compute_window_features(image, (levels, distance), lattice, out, runtime, || Cooccurrence {
        levels,
        cells: vec![[0; DIRECTIONS]; (levels + 1) * (levels + 1)],
        summary: Summary::default(),
    })
}

struct Cooccurrence {
    levels: usize,
    /// Counts of ordered pairs, by first and second level. Column 0 counts the pairs whose second
    /// pixel is outside the mask, and is never read. The other cells are zero between windows.
    cells: Vec<Counts>,
    summary: Summary,
}

/// Sufficient statistics of the symmetric matrix. Levels are relative to the window's minimum.
#[derive(Default)]
struct Summary {
    firsts: Vec<Counts>,
    sums: Vec<Counts>,
    differences: Vec<Counts>,
    max_count: Counts,
    squares: [f64; DIRECTIONS],
    n_log_n_sums: [f64; DIRECTIONS],
}

impl Matrix<N> for Cooccurrence {
    fn compute_features(&mut self, patch: &Patch) -> [Option<[f64; N]>; DIRECTIONS] {
        let (side, cells, summary) = (self.levels + 1, &mut self.cells[..], &mut self.summary);
        let firsts = &patch.pixels[..patch.len];
        let seconds = patch.offsets.map(|step| &patch.pixels[step..][..patch.len]);
        for (index, &first) in firsts.iter().enumerate().filter(|(_, first)| **first != 0) {
            let row = &mut cells[usize::from(first) * side..][..side];
            for (direction, seconds) in seconds.iter().enumerate() {
                let count = &mut row[usize::from(seconds[index])][direction];
                *count = count.wrapping_add(1);
            }
        }

        let (min_level, level_count) = (*patch.levels.start(), patch.levels.clone().count());
        summary.clear(level_count);
        let entropy_table = EntropyTable::new();
        let mut collect_cell = |i: usize, j: usize| {
            let (forward, backward) =
                (take(&mut cells[i * side + j]), take(&mut cells[j * side + i]));
            let pairs: Counts = std::array::from_fn(|d| forward[d] + backward[d]);
            if pairs != [0; DIRECTIONS] {
                summary.add_pairs(i - min_level, j - min_level, pairs, entropy_table);
            }
        };
        // Visit the nonzero cells by iterating over the matrix or the pairs, whichever is smaller.
        if level_count * level_count / 2 <= DIRECTIONS * patch.len {
            (min_level..min_level + level_count)
                .for_each(|i| (min_level..=i).for_each(|j| collect_cell(i, j)));
        } else {
            let pairs = seconds.iter().flat_map(|seconds| firsts.iter().zip(*seconds));
            let inside = pairs.filter(|&(&i, &j)| i != 0 && j != 0);
            inside.for_each(|(&i, &j)| collect_cell(i.into(), j.into()));
        }
        std::array::from_fn(|direction| summary.compute_features(direction, min_level, self.levels))
    }
}

impl Summary {
    fn clear(&mut self, level_count: usize) {
        for (counts, len) in [
            (&mut self.firsts, level_count),
            (&mut self.sums, 2 * level_count),
            (&mut self.differences, level_count),
        ] {
            counts.clear();
            counts.resize(len, [0; DIRECTIONS]);
        }
        (self.max_count, self.squares, self.n_log_n_sums) = Default::default();
    }

    /// Adds the unordered `pairs` of levels `i` and `j` to two cells, or twice to one diagonal
    /// cell.
    #[inline(always)]
    fn add_pairs(&mut self, i: usize, j: usize, pairs: Counts, entropy_table: EntropyTable) {
        let accumulate =
            |counts: &mut Counts| *counts = std::array::from_fn(|d| counts[d] + pairs[d]);
        accumulate(&mut self.firsts[i]);
        accumulate(&mut self.firsts[j]);
        accumulate(&mut self.sums[i + j]);
        accumulate(&mut self.differences[i.abs_diff(j)]);
        let (counts, cells) = if i == j { (pairs.map(|n| 2 * n), 1.0) } else { (pairs, 2.0) };
        for (direction, count) in counts.into_iter().enumerate() {
            self.max_count[direction] = self.max_count[direction].max(count);
            self.squares[direction] += cells * f64::from(count).powi(2);
            self.n_log_n_sums[direction] += cells * entropy_table.n_log_n(count);
        }
    }

    fn compute_features(
        &self,
        direction: usize,
        min_level: usize,
        levels: usize,
    ) -> Option<[f64; N]> {
        let firsts = Distribution::new(&self.firsts, direction, min_level);
        if firsts.total == 0 {
            return None;
        }
        let sums = Distribution::new(&self.sums, direction, 2 * min_level);
        let differences = Distribution::new(&self.differences, direction, 0);
        let (total, levels, entropy_table) =
            (f64::from(firsts.total), levels as f64, EntropyTable::new());

        let (mean, variance) = (firsts.mean(|i| i), firsts.variance());
        let (dissimilarity, contrast) = (differences.mean(|k| k), differences.mean(|k| k * k));
        let [tendency, shade, prominence] =
            [2, 3, 4].map(|power| sums.mean(|k| (k - 2.0 * mean).powi(power)));
        // Var(i + j) = 2σ² + 2·cov and E(i − j)² = 2σ² − 2·cov.
        let covariance = (tendency - contrast) / 4.0;
        let joint_entropy = entropy_table.entropy(firsts.total, self.n_log_n_sums[direction]);
        let first_entropy = firsts.entropy(entropy_table);
        // IBSI's HXY1 and HXY2 both equal twice the marginal entropy.
        let mutual_information = (2.0 * first_entropy - joint_entropy).max(0.0);
        // A constant window has a correlation of 1, as in scikit-image, and no mutual information.
        let (correlation, information_correlation) = match variance > 0.0 {
            true => (covariance / variance, -mutual_information / first_entropy),
            false => (1.0, 0.0),
        };
        Some([
            f64::from(self.max_count[direction]) / total,
            mean,
            variance,
            joint_entropy,
            dissimilarity,
            differences.variance(),
            differences.entropy(entropy_table),
            2.0 * mean,
            tendency,
            sums.entropy(entropy_table),
            self.squares[direction] / (total * total),
            contrast,
            dissimilarity,
            differences.mean(|k| 1.0 / (1.0 + k)),
            differences.mean(|k| levels / (levels + k)),
            differences.mean(|k| 1.0 / (1.0 + k * k)),
            differences.mean(|k| levels * levels / (levels * levels + k * k)),
            differences.mean(|k| if k > 0.0 { 1.0 / (k * k) } else { 0.0 }),
            correlation,
            covariance + mean * mean,
            tendency,
            shade,
            prominence,
            information_correlation,
            (1.0 - (-2.0 * mutual_information).exp()).sqrt(),
        ])
    }
}
