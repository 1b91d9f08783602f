//! Local binary patterns with scikit-image's conventions: zero padding, and interpolation with
//! identical rounding, so that ties produce the same bits.

use super::band::{Band, Border, PixelChunk};
use super::output::{self, OutputRows};
use super::sampler::{Sampler, floor_offsets, load, load_corners};
use super::scan::BandScanner;
use super::{Aligned, CHUNK_LEN, Encoding, Mapping, Operator, Pixel, Ring, Threshold};
use crate::error::ensure;
use crate::{Result, Runtime};
use fearless_simd::{dispatch, f64x8, prelude::*};
use ndarray::ArrayView2;

struct Interpolator<'a> {
    ring: &'a Ring,
    integer_offsets: Vec<[isize; 2]>,
    /// For each neighbour, the weight of the right-hand pixel in each column. It is derived from
    /// the rounded sum of column and offset, so its last bits vary.
    right_weights: Vec<Vec<Aligned<f64>>>,
}

#[derive(Clone, Copy)]
struct Tap<'a> {
    corners: [&'a [f64; CHUNK_LEN]; 4],
    right: &'a [f64; CHUNK_LEN],
    bottom_weight: f64,
    /// Whether the neighbour's offset is an integer, so that the weights are exactly 1 and 0.
    is_integer_offset: bool,
}

impl<'a> Interpolator<'a> {
    fn new(ring: &'a Ring, width: usize) -> Self {
        let compute_weights = |offset: &[f64; 2]| {
            let floor = offset[0].floor();
            let compute_weight = |column| (column as f64 + offset[0]) - (column as f64 + floor);
            let compute_chunk = |first_column| {
                Aligned(std::array::from_fn(|lane| compute_weight(first_column + lane)))
            };
            (0..width).step_by(CHUNK_LEN).map(compute_chunk).collect()
        };
        Self {
            ring,
            integer_offsets: floor_offsets(ring),
            right_weights: ring.offsets.iter().map(compute_weights).collect(),
        }
    }
}

impl Tap<'_> {
    #[inline(always)]
    fn interpolate<S: Simd>(self, simd: S, lane: usize) -> f64x8<S> {
        if self.is_integer_offset {
            return load(simd, self.corners[0], lane);
        }
        let right = load(simd, self.right, lane);
        let left = f64x8::splat(simd, 1.0) - right;
        let [a, b, c, d] = self.corners;
        let top = left * load(simd, a, lane) + right * load(simd, b, lane);
        let bottom = left * load(simd, c, lane) + right * load(simd, d, lane);
        top * (1.0 - self.bottom_weight) + bottom * self.bottom_weight
    }
}

impl Sampler for Interpolator<'_> {
    type Pixel = f64;
    type Tap<'a>
        = Tap<'a>
    where
        Self: 'a;
    const BORDER: Border = Border::Zero;

    #[inline(always)]
    fn points(&self) -> usize {
        self.integer_offsets.len()
    }

    #[inline(always)]
    fn tap<'a>(&'a self, band: &'a Band<f64>, chunk: PixelChunk, point: usize) -> Tap<'a> {
        let (row, integer_offset) = (chunk.row as i64 as f64, self.integer_offsets[point]);
        Tap {
            corners: load_corners(band, chunk, integer_offset),
            right: &self.right_weights[point][chunk.column / CHUNK_LEN].0,
            is_integer_offset: self.ring.offsets[point]
                == integer_offset.map(|integer_offset| integer_offset as f64),
            bottom_weight: (row + self.ring.offsets[point][1]) - (row + integer_offset[1] as f64),
        }
    }

    #[inline(always)]
    fn read<S: Simd>(tap: Tap<'_>, lane: usize, centre: f64x8<S>) -> f64x8<S> {
        tap.interpolate(centre.token(), lane) - centre
    }
}

/// Writes each pixel's code to `out`.
pub fn compute_patterns<T: Pixel>(
    image: ArrayView2<T>,
    ring: &Ring,
    mapping: Mapping,
    out: &mut [f64],
    runtime: Runtime,
) -> Result<()> {
    let at_least_zero = Threshold { numerator: 0.0, denominator: 1.0, strict: false };
    let encoding = &Encoding {
        thresholds: vec![at_least_zero],
        planes: vec![vec![(Some(0), None)]],
        relative: false,
    };
    let operator = Operator { ring, encoding, mapping };
    operator.check::<T>()?;
    let scanner = BandScanner::new(image, None, ring, runtime)?;
    let sampler = Interpolator::new(ring, image.ncols());
    output::write_codes(&scanner, &sampler, &operator, out)
}

/// Writes the variance of each pixel's neighbours to `out`, and NaN where it is zero.
pub fn compute_variance<T: Pixel>(
    image: ArrayView2<T>,
    ring: &Ring,
    out: &mut [f64],
    runtime: Runtime,
) -> Result<()> {
    ring.check()?;
    let (actual, expected) = (out.len(), image.len());
    ensure!(actual == expected, "`out` has {actual} elements; expected {expected}, one per pixel.");
    let scanner = BandScanner::new(image, None, ring, runtime)?;
    let width = image.ncols();
    let sampler = Interpolator::new(ring, width);
    scanner.runtime.run_jobs(
        scanner.bands().zip(out.chunks_mut(scanner.band_height * width)),
        || scanner.create_band_buffer(),
        |buffer, (rows, values)| {
            let mut out = OutputRows { values, first_row: rows.start, width };
            scanner.load_band::<Interpolator>(buffer, rows);
            write_variances(&sampler, &buffer.band, &buffer.active_chunks, &mut out, runtime);
        },
    );
    Ok(())
}

fn write_variances(
    sampler: &Interpolator,
    band: &Band<f64>,
    chunks: &[PixelChunk],
    out: &mut OutputRows<f64>,
    runtime: Runtime,
) {
    let points = sampler.points() as f64;
    dispatch!(runtime.level, simd => for &chunk in chunks {
        let mut sums = [[f64x8::splat(simd, 0.0); 2]; CHUNK_LEN / 8];
        for point in 0..sampler.points() {
            let tap = sampler.tap(band, chunk, point);
            for (register, [sum, squares]) in sums.iter_mut().enumerate() {
                let value = tap.interpolate(simd, 8 * register);
                *sum += value;
                *squares += value * value;
            }
        }
        let mut values = [0.0; CHUNK_LEN];
        for (lanes, [sum, squares]) in values.as_chunks_mut::<8>().0.iter_mut().zip(sums) {
            let variance = (squares - sum * sum / points) / points;
            let missing = f64x8::splat(simd, f64::NAN);
            variance.simd_eq(0.0).select(missing, variance).store_slice(lanes);
        }
        out.write_chunk(chunk, &values);
    });
}
