//! The inhomogeneous K function on the pixel grid, with border correction, for all the codes of a
//! plane at once.

mod intensity;
mod pairs;
mod window;

use crate::error::{check_mask_shape, ensure};
use crate::{Result, Runtime};
use fearless_simd::{Simd, dispatch};
use intensity::{IntensityEstimator, Nodes};
use ndarray::{ArrayView2, ArrayView3};
use pairs::{Discs, WeightedPoint};
use window::{Point, Window};

/// The maximum radius, in pixels.
pub const MAX_RADIUS: usize = 128;
/// The maximum number of codes in a plane.
pub const MAX_CODES: usize = 1 << 16;

/// Writes K(r) for r = 1..=r_max to `out`, with shape (plane, code, r). If `intensity` is `None`,
/// it is estimated for each code.
pub fn compute_k_inhom<C: Copy + Into<u16> + Sync>(
    planes: ArrayView3<C>,
    mask: ArrayView2<u8>,
    intensity: Option<ArrayView2<f64>>,
    (n_codes, r_max): (usize, usize),
    out: &mut [f64],
    runtime: Runtime,
) -> Result<()> {
    let (n_planes, height, width) = planes.dim();
    check_mask_shape(Some(mask), (height, width))?;
    if let Some(actual) = intensity.map(|intensity| intensity.dim()) {
        let expected = mask.dim();
        ensure!(actual == expected, "`intensity` has shape {actual:?}; expected {expected:?}.");
    }
    ensure!(
        (1..=MAX_RADIUS).contains(&r_max) && (1..=MAX_CODES).contains(&n_codes),
        "r_max is {r_max} and n_codes is {n_codes}; expected 1 to {MAX_RADIUS} and \
         1 to {MAX_CODES}."
    );
    let (actual, expected) = (out.len(), n_planes * n_codes * r_max);
    ensure!(
        actual == expected,
        "`out` has {actual} elements; expected {expected}, one per plane, code and radius."
    );
    let window = Window::new(mask, r_max, runtime.level)?;
    let runtime = runtime.limit_threads(4 * window.area);
    let weight_source = match intensity {
        Some(intensity) => WeightSource::Specified(compute_reciprocals(&window, intensity)?),
        None => WeightSource::Estimated(IntensityEstimator::new(&window, runtime.level)),
    };
    let discs = Discs::new(&window, runtime.level);
    let sorted = planes.outer_iter().map(|plane| PointsByCode::new(&window, plane, n_codes));
    let sorted = sorted.collect::<Result<Vec<_>>>()?;
    runtime.run_jobs(
        out.chunks_mut(r_max).enumerate(),
        || Workspace::new(&window),
        |workspace, (i, k)| {
            let points = sorted[i / n_codes].points(i % n_codes);
            k.fill(if points.len() < 2 { f64::NAN } else { 0.0 });
            if points.len() >= 2 {
                dispatch!(runtime.level, simd => {
                    workspace.compute_weights(simd, &window, &weight_source, points)
                });
                discs.compute_pair_sums(&workspace.by_depth, &mut workspace.plane, k);
                workspace.normalise(window.area, k);
            }
        },
    );
    Ok(())
}

enum WeightSource {
    /// The reciprocal of the intensity, in the window's layout.
    Specified(Vec<f32>),
    Estimated(IntensityEstimator),
}

/// Returns the reciprocals of `intensity`, scaled to be near 1 so that products of two weights fit
/// in `f32`. K is invariant to that scale.
fn compute_reciprocals(window: &Window, intensity: ArrayView2<f64>) -> Result<Vec<f32>> {
    let (mut low, mut high, mut is_valid) = (f64::INFINITY, 0.0, true);
    window.for_each_pixel(intensity, |_, value| {
        (low, high, is_valid) = (value.min(low), value.max(high), is_valid && value > 0.0);
    });
    ensure!(
        is_valid && high / low < 1e30,
        "The intensity inside the mask ranges from {:e} to {:e}, or has NaN; expected positive, \
         finite values whose ratio is below 1e30.",
        { low },
        { high }
    );
    let (geometric_mean, mut weights) = (low.sqrt() * high.sqrt(), vec![0.0; window.len()]);
    window.for_each_pixel(intensity, |point, value| {
        weights[window.index(point)] = (geometric_mean / value) as f32
    });
    Ok(weights)
}

/// A plane's points, sorted by code and then in row-major order.
struct PointsByCode {
    points: Vec<Point>,
    /// For each code, the end index of its points.
    ends: Vec<u32>,
}

impl PointsByCode {
    fn new<C: Copy + Into<u16>>(
        window: &Window,
        plane: ArrayView2<C>,
        n_codes: usize,
    ) -> Result<Self> {
        // Adjacent pixels often have the same code, so they alternate among four counters. The last
        // entry counts out-of-range codes.
        let mut counts = vec![[0u32; 4]; n_codes + 1];
        let counters = &mut counts[..];
        window.for_each_pixel(plane, |point, code| {
            counters[usize::from(code.into()).min(n_codes)][usize::from(point.x % 4)] += 1;
        });
        ensure!(
            counts.pop() == Some([0; 4]),
            "The plane contains a code of {n_codes} or more, but n_codes is {n_codes}. Pass the \
             operator's n_bins."
        );
        let start_index = |next: &mut u32, partial_counts: &[u32; 4]| {
            Some(std::mem::replace(next, *next + partial_counts.iter().sum::<u32>()))
        };
        let mut ends: Vec<u32> = counts.iter().scan(0, start_index).collect();
        let mut points = vec![Point::default(); window.area];
        let (cursors, sorted_points) = (&mut ends[..], &mut points[..]);
        window.for_each_pixel(plane, |point, code| {
            let cursor = &mut cursors[usize::from(code.into())];
            sorted_points[std::mem::replace(cursor, *cursor + 1) as usize] = point;
        });
        Ok(Self { points, ends })
    }

    fn points(&self, code: usize) -> &[Point] {
        let start_index = code.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.points[start_index as usize..self.ends[code] as usize]
    }
}

/// One thread's buffers, for one code at a time.
struct Workspace {
    grid: Vec<Nodes>,
    /// The code's points by depth (see `Window::depth`), from 0 to `r_max`.
    by_depth: Vec<Vec<WeightedPoint>>,
    /// Zeros in the window's layout.
    plane: Vec<f32>,
}

impl Workspace {
    fn new(window: &Window) -> Self {
        Self {
            grid: Vec::new(),
            by_depth: vec![Vec::new(); window.r_max + 1],
            plane: vec![0.0; window.len()],
        }
    }

    /// Weights each point by the reciprocal of its intensity, and groups the points by depth.
    #[inline(always)]
    fn compute_weights<S: Simd>(
        &mut self,
        simd: S,
        window: &Window,
        weight_source: &WeightSource,
        points: &[Point],
    ) {
        let (interior, border) = self.by_depth.split_last_mut().expect("a list for each depth");
        border.iter_mut().for_each(Vec::clear);
        // Most points are interior (depth `r_max`), so their count is kept in a register.
        interior.resize(points.len(), WeightedPoint::default());
        let (interior_slots, mut count) = (&mut interior[..], 0);
        let depths = &window.depth[..];
        let mut add_point = |index: usize, weight: f32| {
            let weighted = WeightedPoint { index: index as u32, weight };
            match border.get_mut(usize::from(depths[index])) {
                Some(points) => points.push(weighted),
                None => (interior_slots[count], count) = (weighted, count + 1),
            }
        };
        match weight_source {
            WeightSource::Specified(weights) => {
                let indices = points.iter().map(|&point| window.index(point));
                indices.for_each(|index| add_point(index, weights[index]));
            }
            WeightSource::Estimated(estimator) => {
                estimator.compute_weights(simd, window, points, &mut self.grid, add_point)
            }
        }
        interior.truncate(count);
    }

    /// Converts the pair `sums` to K, for a mask of `area` pixels.
    fn normalise(&self, area: usize, sums: &mut [f64]) {
        let sum_weights = |points: &Vec<WeightedPoint>| {
            // Short independent sums can be pipelined, unlike one long dependency chain.
            let sum_group =
                |group: &[WeightedPoint]| group.iter().map(|p| f64::from(p.weight)).sum::<f64>();
            points.chunks(8).map(sum_group).sum()
        };
        let by_depth: Vec<f64> = self.by_depth.iter().map(sum_weights).collect();
        let (scale, mut centre_weight) = (area as f64 / by_depth.iter().sum::<f64>(), 0.0);
        for (sum, weight) in sums.iter_mut().zip(&by_depth[1..]).rev() {
            centre_weight += weight;
            *sum = if centre_weight > 0.0 { *sum * scale / centre_weight } else { f64::NAN };
        }
    }
}
