//! A two-class SVM on a precomputed kernel, solved for an increasing sequence of C.
//!
//! This is sequential minimal optimisation with second-order working-set selection (Fan, Chen and
//! Lin, JMLR 2005). Each C is warm-started from the previous solution, which makes a grid search
//! cheap.

use crate::error::ensure;
use crate::{Result, Runtime};
use fearless_simd::{dispatch, f64x8, prelude::*};
use ndarray::ArrayView2;
use std::borrow::Cow;

/// The gap in the optimality conditions at which a fit stops, as in LIBSVM.
const TOLERANCE: f64 = 1e-3;
/// The minimum curvature, used where the kernel is not positive definite.
const MIN_CURVATURE: f64 = 1e-12;
/// Up to this many active rows (8 MB) are copied from the kernel, so that steps skip inactive rows.
const MAX_COPIED_ROWS: usize = 1024;

/// The decision function is `kernel_row · coefficients + intercept`.
#[derive(Clone, Debug)]
pub struct Fit {
    pub coefficients: Vec<f64>,
    pub intercept: f64,
    pub converged: bool,
}

/// Vectors are padded to full registers with rows whose beta is fixed at 0.
struct Solver<'a> {
    kernel: Cow<'a, [f64]>,
    diagonal: Vec<f64>,
    signs: Vec<f64>,
    /// Label times dual variable.
    beta: Vec<f64>,
    /// Label minus the decision function without its intercept.
    gradient: Vec<f64>,
    /// 0 where beta can increase, and minus infinity where it cannot.
    increase_mask: Vec<f64>,
    /// 0 where beta can decrease, and infinity where it cannot.
    decrease_mask: Vec<f64>,
    c: f64,
}

/// Fits the rows whose sign is +1 or -1, excluding those with 0, once for each of `cs`. If a fit
/// does not converge within `max_steps`, the remaining fits are skipped and repeat its result.
///
/// A large kernel is not copied if it is contiguous and its side is a multiple of 8.
pub fn fit_path(
    kernel: ArrayView2<f64>,
    signs: &[f64],
    cs: &[f64],
    max_steps: usize,
    runtime: Runtime,
) -> Result<Vec<Fit>> {
    ensure!(
        kernel.dim() == (signs.len(), signs.len()),
        "`kernel` has shape {:?}; expected {} rows and columns, one per label.",
        kernel.dim(),
        signs.len()
    );
    ensure!(
        cs.is_sorted() && cs.iter().all(|c| c.is_finite() && *c > 0.0),
        "`cs` is {cs:?}; expected positive, finite values in increasing order."
    );
    let mut active_rows: Vec<usize> = (0..signs.len()).filter(|&i| signs[i] != 0.0).collect();
    ensure!(
        !active_rows.is_empty(),
        "`signs` has 0 nonzero values; expected at least 1 row to fit."
    );
    let rows = match kernel.to_slice() {
        Some(full_kernel)
            if active_rows.len() > MAX_COPIED_ROWS && signs.len().is_multiple_of(8) =>
        {
            active_rows = (0..signs.len()).collect();
            Cow::Borrowed(full_kernel)
        }
        _ => Cow::Owned(copy_padded_rows(kernel, &active_rows)),
    };
    let mut solver = Solver::new(rows, signs, &active_rows);
    let mut fits: Vec<Fit> = Vec::new();
    for &c in cs {
        if let Some(unconverged) = fits.last().filter(|fit| !fit.converged) {
            fits.push(unconverged.clone());
            continue;
        }
        solver.increase_c(c);
        let converged = dispatch!(runtime.level, simd => solver.solve(simd, max_steps));
        let mut coefficients = vec![0.0; signs.len()];
        for (&row, &beta) in active_rows.iter().zip(&solver.beta) {
            coefficients[row] = beta;
        }
        fits.push(Fit { coefficients, intercept: solver.intercept(), converged });
    }
    Ok(fits)
}

/// Returns the submatrix of `active_rows`, with each row padded to full registers.
fn copy_padded_rows(kernel: ArrayView2<f64>, active_rows: &[usize]) -> Vec<f64> {
    let size = active_rows.len().next_multiple_of(8);
    let mut rows = Vec::with_capacity(active_rows.len() * size);
    for &i in active_rows {
        let row = kernel.row(i);
        match row.as_slice() {
            Some(row) if active_rows[active_rows.len() - 1] < active_rows.len() => {
                rows.extend_from_slice(&row[..active_rows.len()]);
            }
            _ => rows.extend(active_rows.iter().map(|&j| row[j])),
        }
        rows.resize(rows.len().next_multiple_of(size), 0.0);
    }
    rows
}

impl<'a> Solver<'a> {
    fn new(kernel: Cow<'a, [f64]>, signs: &[f64], active_rows: &[usize]) -> Self {
        let size = active_rows.len().next_multiple_of(8);
        let make_padded = |value: &dyn Fn(usize) -> f64| {
            let mut values: Vec<f64> = active_rows.iter().map(|&i| value(i)).collect();
            values.resize(size, 0.0);
            values
        };
        let signs = make_padded(&|i| if signs[i] == 0.0 { 0.0 } else { signs[i].signum() });
        let mut diagonal: Vec<f64> = kernel.iter().copied().step_by(size + 1).collect();
        diagonal.resize(size, 0.0);
        Self {
            kernel,
            diagonal,
            gradient: signs.clone(),
            signs,
            beta: vec![0.0; size],
            increase_mask: vec![0.0; size],
            decrease_mask: vec![0.0; size],
            c: 0.0,
        }
    }

    fn beta_bounds(&self, i: usize) -> (f64, f64) {
        let endpoint = self.signs[i] * self.c;
        (endpoint.min(0.0), endpoint.max(0.0))
    }

    fn update_masks(&mut self, i: usize) {
        let (low, high) = self.beta_bounds(i);
        self.increase_mask[i] = if self.beta[i] < high { 0.0 } else { f64::NEG_INFINITY };
        self.decrease_mask[i] = if self.beta[i] > low { 0.0 } else { f64::INFINITY };
    }

    /// Sets a larger `c`, and scales the solution proportionally if that increases the dual
    /// objective.
    fn increase_c(&mut self, c: f64) {
        let rows = 0..self.beta.len();
        let linear: f64 = self.beta.iter().map(|beta| beta.abs()).sum();
        let output = |i: usize| self.beta[i] * (self.signs[i] - self.gradient[i]);
        let quadratic: f64 = rows.clone().map(output).sum();
        let (previous_c, ratio) = (self.c, c / self.c);
        let is_scaled = previous_c > 0.0 && linear > 0.5 * (ratio + 1.0) * quadratic;
        self.c = c;
        for i in rows {
            if is_scaled {
                self.beta[i] = self.beta[i] / previous_c * c;
                self.gradient[i] = self.signs[i] - ratio * (self.signs[i] - self.gradient[i]);
            }
            self.update_masks(i);
        }
    }

    #[inline(always)]
    fn solve<S: Simd>(&mut self, simd: S, max_steps: usize) -> bool {
        let size = self.beta.len();
        let (mut i, mut j, mut step) = (0, 0, 0.0);
        for _ in 0..max_steps {
            // One pass applies the previous step and selects the row with the largest gradient
            // among those that can increase.
            let (row_i, row_j) =
                (&self.kernel[i * size..][..size], &self.kernel[j * size..][..size]);
            let mut argmax = ArgMax::new(simd);
            let mut min_gradient = f64x8::splat(simd, f64::INFINITY);
            for k in 0..size / 8 {
                let change = (load_register(simd, row_i, k) - load_register(simd, row_j, k)) * step;
                let gradient = load_register(simd, &self.gradient, k) - change;
                gradient.store_slice(&mut self.gradient[8 * k..][..8]);
                argmax.update(gradient + load_register(simd, &self.increase_mask, k));
                min_gradient =
                    min_gradient.min(gradient + load_register(simd, &self.decrease_mask, k));
            }
            let max_gradient;
            (i, max_gradient) = argmax.finish();
            let gap = max_gradient - min_gradient.reduce_min();
            if gap < TOLERANCE || gap.is_nan() {
                return !gap.is_nan();
            }

            let row_i = &self.kernel[i * size..][..size];
            let mut argmax = ArgMax::new(simd);
            for k in 0..size / 8 {
                let masked_gradient = load_register(simd, &self.gradient, k)
                    + load_register(simd, &self.decrease_mask, k);
                let slope = (-masked_gradient + max_gradient).max(0.0);
                let curvature = load_register(simd, &self.diagonal, k) + row_i[i]
                    - load_register(simd, row_i, k) * 2.0;
                argmax.update(slope * slope / curvature.max(MIN_CURVATURE));
            }
            j = argmax.finish().0;

            let curvature = (self.diagonal[j] + row_i[i] - 2.0 * row_i[j]).max(MIN_CURVATURE);
            let (upper_bound, lower_bound) = (self.beta_bounds(i).1, self.beta_bounds(j).0);
            let (max_step_i, max_step_j) = (upper_bound - self.beta[i], self.beta[j] - lower_bound);
            step = ((max_gradient - self.gradient[j]) / curvature).min(max_step_i).min(max_step_j);
            self.beta[i] = if step == max_step_i { upper_bound } else { self.beta[i] + step };
            self.beta[j] = if step == max_step_j { lower_bound } else { self.beta[j] - step };
            self.update_masks(i);
            self.update_masks(j);
        }
        false
    }

    fn intercept(&self) -> f64 {
        let rows = 0..self.beta.len();
        let is_free = |&i: &usize| self.increase_mask[i] == 0.0 && self.decrease_mask[i] == 0.0;
        let free_gradients: Vec<f64> =
            rows.clone().filter(is_free).map(|i| self.gradient[i]).collect();
        if !free_gradients.is_empty() {
            return free_gradients.iter().sum::<f64>() / free_gradients.len() as f64;
        }
        let max_gradient = rows.clone().map(|i| self.gradient[i] + self.increase_mask[i]);
        let min_gradient = rows.map(|i| self.gradient[i] + self.decrease_mask[i]);
        let endpoints =
            [max_gradient.fold(f64::MIN, f64::max), min_gradient.fold(f64::MAX, f64::min)];
        // With only one class, one endpoint is unbounded.
        match endpoints.map(|endpoint| endpoint.abs() < f64::MAX) {
            [true, true] => (endpoints[0] + endpoints[1]) / 2.0,
            [true, false] => endpoints[0],
            _ => endpoints[1],
        }
    }
}

#[inline(always)]
fn load_register<S: Simd>(simd: S, values: &[f64], register: usize) -> f64x8<S> {
    f64x8::from_slice(simd, &values[8 * register..][..8])
}

/// The first maximum, and its index, of a sequence that is supplied eight values at a time.
struct ArgMax<S: Simd> {
    values: f64x8<S>,
    indices: f64x8<S>,
    next_indices: f64x8<S>,
}

impl<S: Simd> ArgMax<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self {
            values: f64x8::splat(simd, f64::NEG_INFINITY),
            indices: f64x8::splat(simd, 0.0),
            next_indices: f64x8::load_array(simd, [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]),
        }
    }

    #[inline(always)]
    fn update(&mut self, values: f64x8<S>) {
        let is_greater = values.simd_gt(self.values);
        self.values = is_greater.select(values, self.values);
        self.indices = is_greater.select(self.next_indices, self.indices);
        self.next_indices += 8.0;
    }

    #[inline(always)]
    fn finish(self) -> (usize, f64) {
        let max_value = self.values.reduce_max();
        let indices = self.values.simd_eq(max_value).select(self.indices, self.next_indices);
        (indices.reduce_min() as usize, max_value)
    }
}
