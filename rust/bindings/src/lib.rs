//! The module `mammotex._core`. Its functions take arrays, release the GIL, and raise errors as
//! `MammotexError`. Callers allocate the outputs, so that NumPy owns all memory.

use mammotex_core::codes::{
    self, Encoding, Interval, Mapping, Operator, Reference, Ring, Statistic, Threshold, skimage,
};
use mammotex_core::windows::{self, Lattice};
use mammotex_core::{Error, Runtime, spatial, svm};
use numpy::{
    PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3, PyReadwriteArrayDyn,
};
use pyo3::prelude::*;

pyo3::import_exception!(mammotex.errors, MammotexError);

#[derive(FromPyObject)]
enum Image<'py> {
    U8(PyReadonlyArray2<'py, u8>),
    U16(PyReadonlyArray2<'py, u16>),
    F32(PyReadonlyArray2<'py, f32>),
    F64(PyReadonlyArray2<'py, f64>),
}

#[derive(FromPyObject)]
enum Output<'py> {
    U8(PyReadwriteArrayDyn<'py, u8>),
    U16(PyReadwriteArrayDyn<'py, u16>),
    U32(PyReadwriteArrayDyn<'py, u32>),
}

#[derive(FromPyObject)]
enum Planes<'py> {
    U8(PyReadonlyArray3<'py, u8>),
    U16(PyReadonlyArray3<'py, u16>),
}

#[derive(FromPyObject)]
enum Codes<'py> {
    U8(PyReadonlyArray3<'py, u8>),
    U16(PyReadonlyArray3<'py, u16>),
    U32(PyReadonlyArray3<'py, u32>),
}

#[derive(FromPyObject)]
enum MappingArgument<'py> {
    Name(String),
    Table(PyReadonlyArray1<'py, u32>),
}

/// Offsets as (column, row), whether to interpolate, and the reference's name.
type RingArgument = (Vec<[f64; 2]>, bool, String);
/// Thresholds as (numerator, denominator, strict), planes as lists of intervals, and whether the
/// thresholds are relative.
type EncodingArgument = (Vec<(f64, f64, bool)>, Vec<Vec<Interval>>, bool);
/// A window's height and width, and the step from one to the next.
type LatticeArgument = (usize, usize, usize);
/// The thread count, and the back end's name.
type RuntimeArgument = (usize, Option<String>);
type Mask<'py> = PyReadonlyArray2<'py, u8>;

/// Evaluates `$body` with `$name` bound to the array in whichever variant `$value` is.
macro_rules! match_dtype {
    ($value:expr, $kind:ident: $($variant:ident)+, $name:pat => $body:expr) => {
        match $value { $($kind::$variant($name) => $body,)+ }
    };
}

/// Runs `$body` without the GIL, with `$view` bound to the image in its own pixel type.
macro_rules! with_detached_image {
    ($py:expr, $image:expr, $view:ident => $body:expr) => {
        match_dtype!($image, Image: U8 U16 F32 F64, array => {
            let $view = array.as_array();
            $py.detach(|| $body).map_err(to_py_error)
        })
    };
}

fn to_py_error(error: Error) -> PyErr {
    MammotexError::new_err(error.0)
}

fn to_runtime((threads, backend): RuntimeArgument) -> PyResult<Runtime> {
    Runtime::new(threads, backend.as_deref()).map_err(to_py_error)
}

fn to_lattice((height, width, step): LatticeArgument) -> Lattice {
    Lattice { height, width, step }
}

fn to_encoding((thresholds, planes, relative): EncodingArgument) -> Encoding {
    let to_threshold =
        |(numerator, denominator, strict)| Threshold { numerator, denominator, strict };
    Encoding { thresholds: thresholds.into_iter().map(to_threshold).collect(), planes, relative }
}

impl MappingArgument<'_> {
    fn to_mapping(&self) -> PyResult<Mapping<'_>> {
        Ok(match self {
            Self::Table(table) => Mapping::Table(table.as_slice()?),
            Self::Name(name) => match name.as_str() {
                "riu2" => Mapping::Riu2,
                "riu4" => Mapping::Riu4,
                "bits" => Mapping::Bits,
                "min-rotation" => Mapping::MinRotation,
                "nri-uniform" => Mapping::NriUniform,
                _ => {
                    let expected = "riu2, riu4, bits, min-rotation or nri-uniform";
                    return Err(to_py_error(Error(format!(
                        "The mapping is '{name}'; expected {expected}."
                    ))));
                }
            },
        })
    }
}

/// An operator's ring, encoding and mapping.
#[derive(FromPyObject)]
struct OperatorArgument<'py>(
    #[pyo3(from_py_with = extract_ring)] Ring,
    #[pyo3(from_py_with = extract_encoding)] Encoding,
    MappingArgument<'py>,
);

fn extract_ring(value: &Bound<PyAny>) -> PyResult<Ring> {
    let (offsets, bilinear, name): RingArgument = value.extract()?;
    let reference = match name.as_str() {
        "centre" => Reference::Centre,
        "opposite" => Reference::Opposite,
        "next" => Reference::Next,
        "mean" => Reference::Mean,
        "median" => Reference::Median,
        _ => {
            let expected = "centre, opposite, next, mean or median";
            return Err(to_py_error(Error(format!(
                "The reference is '{name}'; expected {expected}."
            ))));
        }
    };
    Ok(Ring { offsets, bilinear, reference })
}

fn extract_encoding(value: &Bound<PyAny>) -> PyResult<Encoding> {
    value.extract().map(to_encoding)
}

impl OperatorArgument<'_> {
    fn to_operator(&self) -> PyResult<Operator<'_>> {
        Ok(Operator { ring: &self.0, encoding: &self.1, mapping: self.2.to_mapping()? })
    }
}

#[pyfunction]
fn backends() -> Vec<&'static str> {
    let supported = mammotex_core::backends();
    supported.into_iter().map(|(name, _)| name).collect()
}

/// Returns the number of bins of riu2, or of riu4.
#[pyfunction]
fn count_uniform_bins(points: usize, riu4: bool) -> usize {
    codes::count_uniform_bins(points, riu4)
}

#[pyfunction]
fn encode_image(
    py: Python,
    image: Image,
    operator: OperatorArgument,
    out: Output,
    runtime: RuntimeArgument,
) -> PyResult<()> {
    let (operator, runtime) = (operator.to_operator()?, to_runtime(runtime)?);
    match_dtype!(out, Output: U8 U16 U32, mut out => {
        let out = out.as_slice_mut()?;
        with_detached_image!(py, &image, image => operator.encode(image, out, runtime))
    })
}

#[pyfunction]
fn compute_histogram(
    py: Python,
    image: Image,
    mask: Option<Mask>,
    operator: OperatorArgument,
    mut out: PyReadwriteArrayDyn<i64>,
    runtime: RuntimeArgument,
) -> PyResult<()> {
    let (operator, runtime) = (operator.to_operator()?, to_runtime(runtime)?);
    let (mask, out) = (mask.as_ref().map(|m| m.as_array()), out.as_slice_mut()?);
    with_detached_image!(py, &image, image => operator.add_histogram(image, mask, out, runtime))
}

/// Returns the `quantiles` of |d|, or its mean if `quantiles` is `None`.
#[pyfunction]
fn compute_difference_statistics(
    py: Python,
    image: Image,
    mask: Option<Mask>,
    #[pyo3(from_py_with = extract_ring)] ring: Ring,
    quantiles: Option<Vec<f64>>,
    runtime: RuntimeArgument,
) -> PyResult<Vec<f64>> {
    let (mask, runtime) = (mask.as_ref().map(|mask| mask.as_array()), to_runtime(runtime)?);
    let statistic = quantiles.as_deref().map_or(Statistic::Mean, Statistic::Quantiles);
    with_detached_image!(py, &image, image => {
        codes::compute_difference_statistics(image, mask, &ring, statistic, runtime)
    })
}

/// If `mapping` is `None`, writes the variance of the neighbours instead of codes.
#[pyfunction]
fn compute_skimage_patterns(
    py: Python,
    image: Image,
    offsets: Vec<[f64; 2]>,
    mapping: Option<MappingArgument>,
    mut out: PyReadwriteArrayDyn<f64>,
    runtime: RuntimeArgument,
) -> PyResult<()> {
    let ring = Ring { offsets, bilinear: true, reference: Reference::Centre };
    let runtime = to_runtime(runtime)?;
    let mapping = mapping.as_ref().map(MappingArgument::to_mapping).transpose()?;
    let out = out.as_slice_mut()?;
    with_detached_image!(py, &image, image => match mapping {
        Some(mapping) => skimage::compute_patterns(image, &ring, mapping, out, runtime),
        None => skimage::compute_variance(image, &ring, out, runtime),
    })
}

#[pyfunction]
fn compute_k_inhom(
    py: Python,
    planes: Planes,
    mask: Mask,
    intensity: Option<PyReadonlyArray2<f64>>,
    size: (usize, usize),
    mut out: PyReadwriteArrayDyn<f64>,
    runtime: RuntimeArgument,
) -> PyResult<()> {
    let (mask, out, runtime) = (mask.as_array(), out.as_slice_mut()?, to_runtime(runtime)?);
    let intensity = intensity.as_ref().map(|intensity| intensity.as_array());
    match_dtype!(&planes, Planes: U8 U16, planes => {
        let planes = planes.as_array();
        py.detach(|| spatial::compute_k_inhom(planes, mask, intensity, size, out, runtime))
            .map_err(to_py_error)
    })
}

#[pyfunction]
fn compute_local_histograms(
    py: Python,
    codes: Codes,
    mask: Option<Mask>,
    bins: usize,
    lattice: LatticeArgument,
    mut out: PyReadwriteArrayDyn<i32>,
    runtime: RuntimeArgument,
) -> PyResult<()> {
    let (lattice, runtime) = (to_lattice(lattice), to_runtime(runtime)?);
    let (mask, out) = (mask.as_ref().map(|mask| mask.as_array()), out.as_slice_mut()?);
    match_dtype!(&codes, Codes: U8 U16 U32, codes => {
        let codes = codes.as_array();
        py.detach(|| windows::compute_local_histograms(codes, mask, bins, lattice, out, runtime))
    })
    .map_err(to_py_error)
}

/// `size` is (the number of intensity levels, the distance between the pixels of a pair).
#[pyfunction]
fn compute_cooccurrence_features(
    py: Python,
    image: PyReadonlyArray2<u16>,
    size: (usize, usize),
    lattice: LatticeArgument,
    mut out: PyReadwriteArrayDyn<f64>,
    runtime: RuntimeArgument,
) -> PyResult<()> {
    let (image, out, runtime) = (image.as_array(), out.as_slice_mut()?, to_runtime(runtime)?);
    py.detach(|| {
        windows::compute_cooccurrence_features(image, size, to_lattice(lattice), out, runtime)
    })
    .map_err(to_py_error)
}

#[pyfunction]
fn compute_run_length_features(
    py: Python,
    image: PyReadonlyArray2<u16>,
    levels: usize,
    lattice: LatticeArgument,
    mut out: PyReadwriteArrayDyn<f64>,
    runtime: RuntimeArgument,
) -> PyResult<()> {
    let (image, out, runtime) = (image.as_array(), out.as_slice_mut()?, to_runtime(runtime)?);
    py.detach(|| {
        windows::compute_run_length_features(image, levels, to_lattice(lattice), out, runtime)
    })
    .map_err(to_py_error)
}

type Fits<'py> = (Bound<'py, PyArray2<f64>>, Bound<'py, PyArray1<f64>>, Vec<bool>);

/// Returns the coefficients, the intercept and whether it converged, for each C.
#[pyfunction]
fn svm_path<'py>(
    py: Python<'py>,
    kernel: PyReadonlyArray2<f64>,
    signs: PyReadonlyArray1<f64>,
    cs: Vec<f64>,
    max_steps: usize,
    runtime: RuntimeArgument,
) -> PyResult<Fits<'py>> {
    let (kernel, signs, runtime) = (kernel.as_array(), signs.as_slice()?, to_runtime(runtime)?);
    let fits = py.detach(|| svm::fit_path(kernel, signs, &cs, max_steps, runtime));
    let fits = fits.map_err(to_py_error)?;
    let intercepts = PyArray1::from_iter(py, fits.iter().map(|fit| fit.intercept));
    let converged = fits.iter().map(|fit| fit.converged).collect();
    let rows: Vec<_> = fits.into_iter().map(|fit| fit.coefficients).collect();
    Ok((PyArray2::from_vec2(py, &rows)?, intercepts, converged))
}

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::{
        backends, compute_cooccurrence_features, compute_difference_statistics, compute_histogram,
        compute_k_inhom, compute_local_histograms, compute_run_length_features,
        compute_skimage_patterns, count_uniform_bins, encode_image, svm_path,
    };
    #[pymodule_export]
    const COOCCURRENCE_FEATURES: [&str; 25] = super::windows::COOCCURRENCE_FEATURES;
    #[pymodule_export]
    const RUN_LENGTH_FEATURES: [&str; 16] = super::windows::RUN_LENGTH_FEATURES;
    #[pymodule_export]
    const MAX_LEVELS: usize = super::windows::MAX_LEVELS;
    #[pymodule_export]
    const MAX_CODES: usize = super::spatial::MAX_CODES;
    #[pymodule_export]
    const MAX_RADIUS: usize = super::spatial::MAX_RADIUS;
    #[pymodule_export]
    const MAX_OFFSET: f64 = super::codes::MAX_OFFSET;
}
