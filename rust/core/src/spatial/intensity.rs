//! The leave-one-out Gaussian intensity estimate, in time linear in the points.
//!
//! A Gaussian of width σ is the convolution of two of width σ/√2, and a sum over grid nodes 0.75σ
//! apart approximates that integral within 0.03% for every pair of points. Each point is scattered
//! to the nodes and gathered from them. σ is an eighth of the row length, so a row's nodes fit in
//! one 16-lane vector.

use super::window::{LANES, Point, Span, Window};
use fearless_simd::{Level, dispatch, f32x8, f32x16, prelude::*};
use std::array::from_fn;

const NODES: usize = 16;
/// The distance between nodes, in σ.
const SPACING: f64 = 0.75;
/// Below this sum, subtracting a point's own term loses too much precision, so direct summation is
/// used.
const MIN_GRID_SUM: f32 = 0.02;
/// The truncation radius, in σ. Terms beyond it are negligible relative to `MIN_KERNEL_SUM`.
const TRUNCATION_RADIUS: f64 = 9.0;
const MIN_KERNEL_SUM: f64 = 1e-12;
/// A code with at most this many points uses direct summation.
const MAX_DIRECT_POINTS: usize = 16;

#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Nodes([f32; NODES]);

/// The kernel weights between each coordinate on one axis and its nearest nodes.
struct AxisWeights {
    first_node: Vec<usize>,
    weights: Vec<Nodes>,
    /// Each coordinate's contribution to its own gathered sum.
    self_weights: Vec<f32>,
    node_count: usize,
}

impl AxisWeights {
    fn new(length: usize, sigma: f64) -> Self {
        let step = SPACING * sigma;
        let node_count = NODES + ((length as f64 - 8.0 * sigma) / step).ceil() as usize;
        let origin = ((length - 1) as f64 - (node_count - 1) as f64 * step) / 2.0;
        let scale = (SPACING / std::f64::consts::FRAC_PI_2.sqrt()).sqrt();
        let curvature = (-2.0 * SPACING * SPACING).exp();
        let mut axis = Self {
            first_node: Vec::new(),
            weights: Vec::new(),
            self_weights: Vec::new(),
            node_count,
        };
        for coordinate in 0..length {
            let position = (coordinate as f64 - origin) / step;
            let first = (position as usize).saturating_sub(7).min(node_count - NODES);
            // The ratio of a Gaussian's values at consecutive nodes changes by a constant factor.
            let u = (first as f64 - position) * SPACING;
            let mut weight = scale * (-u * u).exp();
            let mut ratio = (-SPACING * (2.0 * u + SPACING)).exp();
            let weights = [(); NODES].map(|()| {
                let current = weight;
                (weight, ratio) = (weight * ratio, ratio * curvature);
                // Tiny weights are flushed to zero, because subnormal products are slow.
                if current < 1e-9 { 0.0 } else { current as f32 }
            });
            axis.first_node.push(first);
            axis.self_weights.push(weights.iter().map(|s| s * s).sum());
            axis.weights.push(Nodes(weights));
        }
        axis
    }
}

pub(super) struct IntensityEstimator {
    x_axis: AxisWeights,
    y_axis: AxisWeights,
    /// The Gaussian at each integer distance up to the truncation radius.
    gaussian: Vec<f64>,
    /// The Gaussian's mass inside the mask, around each pixel.
    mass: Vec<f32>,
}

impl IntensityEstimator {
    pub fn new(window: &Window, level: Level) -> Self {
        let sigma = window.width as f64 / 8.0;
        let gaussian = |distance: usize| (-0.5 * (distance as f64 / sigma).powi(2)).exp();
        let mut estimator = Self {
            x_axis: AxisWeights::new(window.width, sigma),
            y_axis: AxisWeights::new(window.height, sigma),
            gaussian: (0..=(TRUNCATION_RADIUS * sigma) as usize).map(gaussian).collect(),
            mass: Vec::new(),
        };
        estimator.mass = dispatch!(level, simd => estimator.compute_mass(simd, window));
        estimator
    }

    /// Returns the kernel sum of `compute_weights` over all mask pixels, plus 1 for the pixel
    /// itself.
    #[inline(always)]
    fn compute_mass<S: Simd>(&self, simd: S, window: &Window) -> Vec<f32> {
        let (weights, mut grid) =
            (&self.x_axis.weights, vec![Nodes([0.0; NODES]); self.y_axis.node_count]);
        for span in &window.spans {
            let mut sum = f32x16::splat(simd, 0.0);
            for weight in &weights[span.columns.clone()] {
                sum += f32x16::load_array(simd, weight.0);
            }
            self.scatter_row(simd, span.y, sum, &mut grid);
        }
        // For each block of `LANES` columns: their weights for every node, then their self-weights.
        let blocks: Vec<[[f32; LANES]; NODES + 1]> = (0..window.width.div_ceil(LANES))
            .map(|block| {
                let column = |lane: usize| (block * LANES + lane).min(window.width - 1);
                from_fn(|node| {
                    from_fn(|lane| {
                        *weights[column(lane)]
                            .0
                            .get(node)
                            .unwrap_or(&self.x_axis.self_weights[column(lane)])
                    })
                })
            })
            .collect();
        let mut mass = vec![0.0; window.len()];
        for Span { y, columns } in &window.spans {
            let field = self.gather_row(simd, *y, &grid).to_array();
            // The last block may overwrite the start of the next row, which is written later.
            let span_blocks = blocks[..columns.end.div_ceil(LANES)].iter().enumerate();
            for (block, weights) in span_blocks.skip(columns.start / LANES) {
                let mut sum =
                    -f32x8::load_array(simd, weights[NODES]) * self.y_axis.self_weights[*y] + 1.0;
                for (&weights, field) in weights.iter().zip(field) {
                    sum += f32x8::load_array(simd, weights) * field;
                }
                let start = window.index(Point { x: (block * LANES) as u16, y: *y as u16 });
                sum.store_slice(&mut mass[start..start + LANES]);
            }
        }
        mass
    }

    /// Scatters the `sum` of row `y` to the nearest rows of `grid`.
    #[inline(always)]
    fn scatter_row<S: Simd>(&self, simd: S, y: usize, sum: f32x16<S>, grid: &mut [Nodes]) {
        let nodes = &mut grid[self.y_axis.first_node[y]..][..NODES];
        for (node, &weight) in nodes.iter_mut().zip(&self.y_axis.weights[y].0) {
            node.0 = (f32x16::load_array(simd, node.0) + sum * weight).to_array();
        }
    }

    /// Returns the smoothed field at the nodes of row `y`.
    #[inline(always)]
    fn gather_row<S: Simd>(&self, simd: S, y: usize, grid: &[Nodes]) -> f32x16<S> {
        let nodes = &grid[self.y_axis.first_node[y]..][..NODES];
        let mut sums = [f32x16::splat(simd, 0.0); 4];
        for (k, (node, &weight)) in nodes.iter().zip(&self.y_axis.weights[y].0).enumerate() {
            sums[k % 4] += f32x16::load_array(simd, node.0) * weight;
        }
        (sums[0] + sums[1]) + (sums[2] + sums[3])
    }

    /// Calls `add_point` with the index and the reciprocal intensity of each of `points`, which
    /// have one code and are in row-major order.
    #[inline(always)]
    pub fn compute_weights<S: Simd>(
        &self,
        simd: S,
        window: &Window,
        points: &[Point],
        grid: &mut Vec<Nodes>,
        mut add_point: impl FnMut(usize, f32),
    ) {
        let is_sparse = points.len() <= MAX_DIRECT_POINTS;
        grid.clear();
        grid.resize(self.y_axis.node_count, Nodes([0.0; NODES]));
        let (zero, weights) = (f32x16::splat(simd, 0.0), &self.x_axis.weights[..]);
        let mut remaining = if is_sparse { &[] } else { points };
        while let Some(&Point { y, .. }) = remaining.first() {
            let mut sum = zero;
            while let Some((point, tail)) =
                remaining.split_first().filter(|(point, _)| point.y == y)
            {
                sum += f32x16::load_array(simd, weights[usize::from(point.x)].0);
                remaining = tail;
            }
            self.scatter_row(simd, y.into(), sum, grid);
        }

        let (column_self_weights, mass) =
            (&self.x_axis.self_weights[..weights.len()], &self.mass[..]);
        let (mut row, mut field, mut row_self_weight, mut start) = (None, zero, 0.0, 0);
        for (i, point) in points.iter().enumerate() {
            let (x, y) = (usize::from(point.x), usize::from(point.y));
            if row != Some(y) {
                (row, field, row_self_weight) =
                    (Some(y), self.gather_row(simd, y, grid), self.y_axis.self_weights[y]);
                start = window.index(Point { x: 0, y: point.y });
            }
            let kernel_sum = (field * f32x16::load_array(simd, weights[x].0)).reduce_sum();
            let mut leave_one_out_sum = kernel_sum - row_self_weight * column_self_weights[x];
            // With `is_sparse` the grid is zero, so every point takes this branch.
            if leave_one_out_sum < MIN_GRID_SUM {
                leave_one_out_sum = self.sum_directly(points, i).max(MIN_KERNEL_SUM) as f32;
            }
            add_point(start + x, mass[start + x] / leave_one_out_sum);
        }
    }

    #[cold]
    #[inline(never)]
    fn sum_directly(&self, points: &[Point], index: usize) -> f64 {
        let centre = points[index];
        let compute_term = |point: &Point| {
            let vertical = self.gaussian.get(usize::from(point.y.abs_diff(centre.y)))?;
            Some(vertical * self.gaussian[usize::from(point.x.abs_diff(centre.x))])
        };
        let before: f64 = points[..index].iter().rev().map_while(compute_term).sum();
        before + points[index + 1..].iter().map_while(compute_term).sum::<f64>()
    }
}
