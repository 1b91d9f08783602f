//! Histograms of codes in each window, at a cost per pixel that is independent of the window size.
//!
//! A row of windows is stored as differences: each window's counts minus those of the previous
//! window. A pixel then updates two entries when it enters the row of windows, and two when it
//! leaves. A prefix sum converts the differences to counts.

use super::Lattice;
use crate::error::{check_mask_shape, ensure};
use crate::{Result, Runtime};
use ndarray::{ArrayView2, ArrayView3};
use std::ops::Range;

/// The number of counts that the prefix sum adds at a time.
const LANES: usize = 4;

/// Writes the counts of the codes inside `mask` to `out`, with shape (row, column, plane, bin).
pub fn compute_local_histograms<C: Copy + Ord + Into<u32> + Sync>(
    codes: ArrayView3<C>,
    mask: Option<ArrayView2<u8>>,
    bins: usize,
    lattice: Lattice,
    out: &mut [i32],
    runtime: Runtime,
) -> Result<()> {
    let (planes, height, width) = codes.dim();
    let (rows, columns) = lattice.shape((height, width))?;
    check_mask_shape(mask, (height, width))?;
    let size = planes * bins;
    ensure!(size > 0, "There are {planes} planes of {bins} bins; expected at least 1 of each.");
    let (actual, expected) = (out.len(), rows * columns * size);
    ensure!(
        actual == expected,
        "`out` has {actual} elements; expected {expected}, one per window, plane and bin."
    );
    let codes = codes.as_standard_layout();
    let codes = codes.as_slice().expect("the layout is standard");
    let max_code = codes.iter().copied().max().map_or(0, Into::into);
    ensure!(
        (max_code as usize) < bins,
        "The maximum code is {max_code}; expected less than {bins}."
    );

    let stride = size.next_multiple_of(LANES);
    let Lattice { step, .. } = lattice;
    // For each pixel column: the first window that contains it, and the first window after it.
    let find_window_range = |x: usize| {
        let first = (x + 1).saturating_sub(lattice.width).div_ceil(step);
        [first, x / step + 1].map(|window| window.min(columns) * stride)
    };
    let window_ranges: Vec<_> = (0..width).map(find_window_range).collect();

    let runtime = runtime.limit_threads(height * width);
    let rows_per_job = rows.div_ceil(runtime.threads());
    let process_job = |(): &mut (), (job, out): (usize, &mut [i32])| {
        let mut differences = vec![0; (columns + 1) * stride];
        let mut increments = vec![0; width];
        let mut add_rows =
            |differences: &mut [i32], pixel_rows: Range<usize>, sign: i32| {
                for y in pixel_rows {
                    match mask {
                        Some(mask) => (increments.iter_mut().zip(mask.row(y))).for_each(
                            |(increment, &inside)| *increment = sign * i32::from(inside != 0),
                        ),
                        None => increments.fill(sign),
                    }
                    for plane in 0..planes {
                        let line = &codes[(plane * height + y) * width..][..width];
                        let differences = &mut differences[plane * bins..];
                        for ((&code, [first, end]), increment) in
                            line.iter().zip(&window_ranges).zip(&increments)
                        {
                            differences[first + code.into() as usize] += increment;
                            differences[end + code.into() as usize] -= increment;
                        }
                    }
                }
            };
        let (mut current_rows, mut sums) = (0..0, vec![0; columns * size + LANES]);
        for (row, out) in out.chunks_exact_mut(columns * size).enumerate() {
            let top = (job * rows_per_job + row) * step;
            if top >= current_rows.end {
                differences.fill(0);
                current_rows = top..top;
            }
            add_rows(&mut differences, current_rows.start..top, -1);
            add_rows(&mut differences, current_rows.end..top + lattice.height, 1);
            current_rows = top..top + lattice.height;
            compute_prefix_sums(&differences[..columns * stride], size, &mut sums);
            out.copy_from_slice(&sums[..out.len()]);
        }
    };
    runtime.run_jobs(out.chunks_mut(rows_per_job * columns * size).enumerate(), || (), process_job);
    Ok(())
}

/// Sums the padded `differences` along the windows into `out`, which has `size` counts per window
/// and `LANES` of padding. The last lanes are written first, because their padding overlaps the
/// next window.
fn compute_prefix_sums(differences: &[i32], size: usize, out: &mut [i32]) {
    let stride = size.next_multiple_of(LANES);
    for first in (0..stride).step_by(LANES).rev() {
        let mut sums = [0; LANES];
        for (window, differences) in differences.chunks_exact(stride).enumerate() {
            for (sum, difference) in sums.iter_mut().zip(&differences[first..first + LANES]) {
                *sum += difference;
            }
            out[window * size + first..][..LANES].copy_from_slice(&sums);
        }
    }
}
