//! Weighted pair sums for one code.
//!
//! The code's weights are written to a zeroed plane. The disc around each point is then a few
//! vector loads, which are summed over the points per offset, and grouped by radius only at the
//! end.

use super::window::{LANES, Window};
use fearless_simd::{Level, dispatch, f32x8, prelude::*};

/// The number of tiles whose sums stay in registers. Half a disc of radius 10 has three times as
/// many.
const TILES_PER_GROUP: usize = 9;
/// The number of points summed in `f32` before the partial sums are added in `f64`.
const POINTS_PER_BATCH: usize = 256;

/// A point's index in the window's layout, and the reciprocal of its intensity.
#[derive(Clone, Copy, Default)]
pub(super) struct WeightedPoint {
    pub index: u32,
    pub weight: f32,
}

/// `LANES` consecutive offsets in one row.
#[derive(Clone, Copy, Default)]
struct Tile {
    /// The first offset, as an index relative to the disc's top left corner.
    start: usize,
    /// For each offset, the minimum r whose disc contains it, or 0 if it is excluded.
    radii: [u8; LANES],
}

pub(super) struct Discs {
    level: Level,
    /// The index offset from a disc's top left corner to its centre.
    centre_offset: usize,
    /// For each radius below `r_max`, the full disc without its centre.
    full_discs: Vec<Vec<Tile>>,
    /// The half of the largest disc that follows the centre in row-major order.
    half_disc: Vec<Tile>,
}

impl Discs {
    pub fn new(window: &Window, level: Level) -> Self {
        let (max_radius, stride) = (window.r_max as isize, window.stride as isize);
        let make_tiles = |radius: isize, is_half: bool| {
            let mut tiles = Vec::new();
            for y in if is_half { 0 } else { -radius }..=radius {
                let last = (radius * radius - y * y).isqrt();
                let first = if is_half && y == 0 { 1 } else { -last };
                let min_radius = |x: isize| match x * x + y * y {
                    squared if squared > 0 && x <= last => ((squared - 1).isqrt() + 1) as u8,
                    _ => 0,
                };
                tiles.extend((first..=last).step_by(LANES).map(|x| Tile {
                    start: ((y + max_radius) * stride + x + max_radius) as usize,
                    radii: std::array::from_fn(|lane| min_radius(x + lane as isize)),
                }));
            }
            tiles.resize(tiles.len().next_multiple_of(TILES_PER_GROUP), Tile::default());
            tiles
        };
        Self {
            level,
            centre_offset: (max_radius * stride + max_radius) as usize,
            full_discs: (0..max_radius).map(|radius| make_tiles(radius, false)).collect(),
            half_disc: make_tiles(max_radius, true),
        }
    }

    /// Writes to `out`, for each r from 1, the sum over centres of depth r or more of the centre's
    /// weight times the weights of the other points within r. `by_depth` has the points of each
    /// depth from 0 to `r_max`. `plane` must be zero, and is zero again on return.
    pub fn compute_pair_sums(
        &self,
        by_depth: &[Vec<WeightedPoint>],
        plane: &mut [f32],
        out: &mut [f64],
    ) {
        let (interior, border) = by_depth.split_last().expect("a list for each depth");
        let write_weights = |plane: &mut [f32], points: &[WeightedPoint], scale: f32| {
            points.iter().for_each(|point| plane[point.index as usize] = scale * point.weight);
        };
        let mut add_pairs = |plane: &[f32],
                             points: &[WeightedPoint],
                             tiles: &[Tile],
                             r_max: usize,
                             multiplier: f64| {
            // Every u8 is a valid index, which avoids a bounds check.
            let mut rings = [0.0; 256];
            dispatch!(self.level, simd => self.correlate(simd, plane, points, tiles, &mut rings));
            let mut cumulative = 0.0;
            for (sum, ring) in out[..r_max].iter_mut().zip(&rings[1..]) {
                cumulative += ring;
                *sum += multiplier * cumulative;
            }
        };
        // Interior centres count at every r, so each of their pairs is visited once, from the
        // earlier point. A pair counts twice if both points are interior, and once if the other is
        // a border point.
        let (r_max, border_points) = (border.len(), &border.concat());
        write_weights(plane, interior, 1.0);
        add_pairs(plane, border_points, &self.half_disc, r_max, 1.0);
        write_weights(plane, border_points, 0.5);
        add_pairs(plane, interior, &self.half_disc, r_max, 2.0);
        write_weights(plane, border_points, 1.0);
        for (depth, points) in border.iter().enumerate().skip(1) {
            if !points.is_empty() {
                add_pairs(plane, points, &self.full_discs[depth], depth, 1.0);
            }
        }
        write_weights(plane, interior, 0.0);
        write_weights(plane, border_points, 0.0);
    }

    /// Adds each point's weight times `plane` at each offset of `tiles` to `rings`, by minimum
    /// radius.
    #[inline(always)]
    fn correlate<S: Simd>(
        &self,
        simd: S,
        plane: &[f32],
        points: &[WeightedPoint],
        tiles: &[Tile],
        rings: &mut [f64; 256],
    ) {
        let valid_len = plane.len() - 2 * self.centre_offset;
        for points in points.chunks(POINTS_PER_BATCH) {
            for tiles in tiles.as_chunks::<TILES_PER_GROUP>().0 {
                // The plane, shifted for each tile. The lengths are equal, so one bounds check
                // covers all.
                let mut shifted = [plane; TILES_PER_GROUP];
                for (shifted, tile) in shifted.iter_mut().zip(tiles) {
                    *shifted = &plane[tile.start..][..valid_len];
                }
                let mut sums = [f32x8::splat(simd, 0.0); TILES_PER_GROUP];
                for point in points {
                    let corner_index = point.index.wrapping_sub(self.centre_offset as u32) as usize;
                    for (sum, shifted) in sums.iter_mut().zip(shifted) {
                        *sum +=
                            f32x8::from_slice(simd, &shifted[corner_index..corner_index + LANES])
                                * point.weight;
                    }
                }
                for (sum, tile) in sums.iter().zip(tiles) {
                    if sum.simd_gt(0.0).any_true() {
                        for (value, radius) in sum.to_array().into_iter().zip(tile.radii) {
                            rings[usize::from(radius)] += f64::from(value);
                        }
                    }
                }
            }
        }
    }
}
