//! Features of the grey-level run-length matrix (IBSI's family TP0I).

use super::Lattice;
use super::patch::{
    Counts, DIRECTIONS, Distribution, EntropyTable, Matrix, Patch, compute_window_features,
};
use crate::error::ensure;
use crate::{Result, Runtime};
use ndarray::ArrayView2;
use std::mem::take;

const N: usize = 16;
pub const RUN_LENGTH_FEATURES: [&str; N] = [
    "short_runs_emphasis",
    "long_runs_emphasis",
    "low_grey_level_run_emphasis",
    "high_grey_level_run_emphasis",
    "short_run_low_grey_level_emphasis",
    "short_run_high_grey_level_emphasis",
    "long_run_low_grey_level_emphasis",
    "long_run_high_grey_level_emphasis",
    "grey_level_non_uniformity",
    "normalised_grey_level_non_uniformity",
    "run_length_non_uniformity",
    "normalised_run_length_non_uniformity",
    "run_percentage",
    "grey_level_variance",
    "run_length_variance",
    "run_entropy",
];

/// Writes each window's features to `out`, with shape (row, column, feature). `image` contains 1 to
/// `levels` inside the mask and 0 outside. A run ends at the boundary of the mask or the window.
pub fn compute_run_length_features(
    image: ArrayView2<u16>,
    levels: usize,
    lattice: Lattice,
    out: &mut [f64],
    runtime: Runtime,
) -> Result<()> {
    let max_length = lattice.height.max(lattice.width);
    ensure!(
        max_length <= usize::from(u16::MAX),
        "The window's longer side is {max_length} pixels; expected at most 65535."
    );
    compute_window_features(image, (levels, 1), lattice, out, runtime, || RunLengthMatrix {
        levels,
        cells: vec![[0; DIRECTIONS]; max_length * (levels + 1)],
        prefix_lengths: vec![[0; DIRECTIONS]; (lattice.width + 3).next_power_of_two()],
        by_level: Vec::new(),
        by_length: Vec::new(),
    })
}

struct RunLengthMatrix {
    levels: usize,
    /// Run counts, indexed by length − 1 and by level. They are zero between windows.
    cells: Vec<Counts>,
    /// A ring buffer with, for each upcoming pixel, the length of its run before that pixel.
    prefix_lengths: Vec<[u16; DIRECTIONS]>,
    by_level: Vec<Counts>,
    by_length: Vec<Counts>,
}

impl RunLengthMatrix {
    /// Fills the matrix, and returns the number of pixels inside the mask.
    fn count_runs(&mut self, patch: &Patch) -> u32 {
        let (side, cells, prefix_lengths) =
            (self.levels + 1, &mut self.cells[..], &mut self.prefix_lengths[..]);
        let (index_mask, mut pixel_count) = (prefix_lengths.len() - 1, 0);
        let next_pixels = patch.offsets.map(|step| &patch.pixels[step..][..patch.len]);
        let levels = patch.pixels[..patch.len].iter().enumerate();
        for (index, &level) in levels.filter(|(_, level)| **level != 0) {
            pixel_count += 1;
            for direction in 0..DIRECTIONS {
                let prefix_length = take(&mut prefix_lengths[index & index_mask][direction]);
                let continues = u16::from(next_pixels[direction][index] == level);
                prefix_lengths[(index + patch.offsets[direction]) & index_mask][direction] =
                    continues * (prefix_length + 1);
                let cell = &mut cells[usize::from(prefix_length) * side + usize::from(level)];
                cell[direction] += u32::from(1 - continues);
            }
        }
        pixel_count
    }
}

impl Matrix<N> for RunLengthMatrix {
    fn compute_features(&mut self, patch: &Patch) -> [Option<[f64; N]>; DIRECTIONS] {
        let pixel_count = self.count_runs(patch);
        let (min_level, entropy_table) = (*patch.levels.start(), EntropyTable::new());
        self.by_level.clear();
        self.by_level.resize(patch.levels.clone().count(), [0; DIRECTIONS]);
        self.by_length.clear();
        // Sums over runs of 1/(i²j²), i²/j², j²/i² and i²j², for level i and length j.
        let (mut joint, mut n_log_n_sums) = ([[0.0; DIRECTIONS]; 4], [0.0; DIRECTIONS]);
        let mut remaining_pixels = DIRECTIONS * pixel_count as usize;
        for (row, length) in self.cells.chunks_exact_mut(self.levels + 1).zip(1..) {
            let mut length_counts = [0; DIRECTIONS];
            for (level, level_counts) in patch.levels.clone().zip(&mut self.by_level) {
                if row[level] == [0; DIRECTIONS] {
                    continue;
                }
                let (level_squared, length_squared) =
                    ((level * level) as f64, (length * length) as f64);
                let weights = [
                    1.0 / (level_squared * length_squared),
                    level_squared / length_squared,
                    length_squared / level_squared,
                    level_squared * length_squared,
                ];
                for (direction, count) in take(&mut row[level]).into_iter().enumerate() {
                    level_counts[direction] += count;
                    length_counts[direction] += count;
                    n_log_n_sums[direction] += entropy_table.n_log_n(count);
                    for (sums, weight) in joint.iter_mut().zip(weights) {
                        sums[direction] += weight * f64::from(count);
                    }
                }
            }
            self.by_length.push(length_counts);
            remaining_pixels -= length * length_counts.iter().sum::<u32>() as usize;
            if remaining_pixels == 0 {
                break;
            }
        }

        std::array::from_fn(|direction| {
            let levels = Distribution::new(&self.by_level, direction, min_level);
            let lengths = Distribution::new(&self.by_length, direction, 1);
            let run_count = f64::from(levels.total);
            let [short_low, short_high, long_low, long_high] =
                joint.map(|s| s[direction] / run_count);
            let (level_uniformity, length_uniformity) = (levels.uniformity(), lengths.uniformity());
            Some([
                lengths.mean(|j| 1.0 / (j * j)),
                lengths.mean(|j| j * j),
                levels.mean(|i| 1.0 / (i * i)),
                levels.mean(|i| i * i),
                short_low,
                short_high,
                long_low,
                long_high,
                level_uniformity * run_count,
                level_uniformity,
                length_uniformity * run_count,
                length_uniformity,
                run_count / f64::from(pixel_count),
                levels.variance(),
                lengths.variance(),
                entropy_table.entropy(levels.total, n_log_n_sums[direction]),
            ])
        })
    }
}
