//! Texture in a lattice of windows: counts of codes, and the features of co-occurrence and
//! run-length matrices, as the Image Biomarker Standardisation Initiative (IBSI) defines them.

mod cooccurrence;
mod histograms;
mod patch;
mod run_length;

pub use cooccurrence::{COOCCURRENCE_FEATURES, compute_cooccurrence_features};
pub use histograms::compute_local_histograms;
pub use patch::MAX_LEVELS;
pub use run_length::{RUN_LENGTH_FEATURES, compute_run_length_features};

use crate::Result;
use crate::error::ensure;

/// Windows that start at an image's first pixel and lie entirely inside it.
#[derive(Clone, Copy, Debug)]
pub struct Lattice {
    pub height: usize,
    pub width: usize,
    pub step: usize,
}

impl Lattice {
    /// Returns the number of rows and columns of windows in an image of this shape.
    fn shape(&self, (height, width): (usize, usize)) -> Result<(usize, usize)> {
        ensure!(
            (1..=height).contains(&self.height) && (1..=width).contains(&self.width),
            "The window has shape ({}, {}); expected (1, 1) to the image's, ({height}, {width}).",
            self.height,
            self.width
        );
        ensure!(self.step > 0, "`step` is 0; expected at least 1 pixel.");
        ensure!(
            self.height * self.width < 1 << 30,
            "The window has {} pixels; expected fewer than 2^30. Use a smaller window.",
            self.height * self.width
        );
        Ok(((height - self.height) / self.step + 1, (width - self.width) / self.step + 1))
    }
}
