"""The texture kernels against other implementations, through the Python interface."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import cv2
import numpy as np

import mammotex
from benchmarks.pages import format_table, get_data_path
from benchmarks.spatstat import run_kinhom
from benchmarks.timing import (
    bind_kernels,
    format_baseline,
    format_duration,
    format_ratio,
    measure_best_times,
)
from mammotex import LBP, LQP, LSP, LTP, Circle, Operator
from mammotex.io.loading import open_image
from mammotex.io.source import ImageSource
from mammotex.pipeline import Pipeline
from mammotex.plugins.steps import StepRunner

RINGS = [Circle(2, 10), Circle(4, 14), Circle(8, 18)]
BACKENDS = [name for name in mammotex.backends() if name != "sse4.2"]
SIMD_BACKENDS = [name for name in BACKENDS if name != "portable"]


@cache
def load_tissue(height: int = 1024, width: int = 1024) -> np.ndarray:
    """Return 8-bit breast tissue without background, padded to the size by reflection."""
    film = cv2.imread(str(get_data_path("mias/mdb151.png")), cv2.IMREAD_GRAYSCALE)
    patch = np.asarray(film)[200:800, 300:700]
    return np.pad(patch, ((0, height), (0, width)), "symmetric")[:height, :width].copy()


def make_multiscale_task(
    image: np.ndarray,
    mask: np.ndarray | None = None,
    encoding: Any = None,
    mapping: str = "riu4",
    rings: Any = RINGS,
    method: str = "histogram",
    sampling: str = "nearest",
) -> Callable[[], list[np.ndarray]]:
    """Return a function that calls `method` of one `Operator` for each of `rings`."""
    operators = [Operator(ring, encoding or LQP(), mapping, sampling=sampling) for ring in rings]
    return lambda: [getattr(operator, method)(image, mask) for operator in operators]


def measure_histograms() -> str:
    from skimage.feature import local_binary_pattern

    from benchmarks.numba_loop import make_numba_histogram

    numba_histograms = [make_numba_histogram(Operator(ring, LQP(), "riu4")) for ring in RINGS]
    noise = np.random.default_rng(0).integers(0, 256, (1024, 1024), np.uint8)
    images = {"Tissue": load_tissue(), "Noise": noise, "Flat": noise * 0}
    images |= {"Tissue, 64×64": load_tissue(64, 64), "Tissue, 4084×3328": load_tissue(4084, 3328)}

    def measure_image(name: str, image: np.ndarray) -> list[list[str]]:
        def run_numba() -> list[np.ndarray]:
            return [compute_histogram(image) for compute_histogram in numba_histograms]

        run_mammotex = make_multiscale_task(image)
        assert all(map(np.array_equal, run_mammotex(), run_numba(), strict=True))
        skimage_time, numba_time, *times = measure_best_times(
            lambda: [local_binary_pattern(image, c.points, c.radius, "uniform") for c in RINGS],
            run_numba,
            *(bind_kernels(run_mammotex, backend) for backend in BACKENDS),
            rounds=2,
        )
        return [
            [
                name,
                backend,
                format_duration(seconds),
                format_baseline(numba_time, seconds),
                format_baseline(skimage_time, seconds),
            ]
            for backend, seconds in zip(BACKENDS, times, strict=True)
            if backend != "portable" or name == "Tissue"
        ]

    header = ["Image", "Back end", "mammotex", "Numba loop", "scikit-image"]
    return format_table(header, [row for item in images.items() for row in measure_image(*item)])


def measure_local_binary_pattern() -> str:
    from fastlbp.lbp import local_binary_pattern as fastlbp_lbp
    from skimage.feature import local_binary_pattern as skimage_lbp

    cases = [(8, 1, method, 1024, "uint8") for method in ("default", "ror", "nri_uniform", "var")]
    cases += [(p, r, "uniform", 1024, "uint8") for p, r in ((8, 1), (16, 2), (24, 3))]
    cases += [(8, 1, "uniform", side, "uint8") for side in (64, 3000)]
    cases += [(8, 1, "uniform", 1024, dtype) for dtype in ("uint16", "float32")]
    rows = []
    for points, radius, method, side, dtype in cases:
        image = load_tissue(side, side).astype(dtype)
        run_mammotex, run_skimage, run_fastlbp = (
            partial(function, image, points, radius, method)
            for function in (mammotex.local_binary_pattern, skimage_lbp, fastlbp_lbp)
        )
        with warnings.catch_warnings(action="ignore"):
            equal_fraction = np.isclose(run_mammotex(), run_skimage(), equal_nan=True).mean()
            skimage_time, fastlbp_time, *times = measure_best_times(
                run_skimage, run_fastlbp, *(bind_kernels(run_mammotex, b) for b in SIMD_BACKENDS)
            )
        rows += [
            [
                f"P {points}, R {radius}, {method}, {side}², {dtype}",
                backend,
                format_duration(seconds),
                format_baseline(skimage_time, seconds),
                format_baseline(fastlbp_time, seconds),
                f"{equal_fraction:.3%}",
            ]
            for backend, seconds in zip(SIMD_BACKENDS, times, strict=True)
        ]
    header = ["Work", "Back end", "mammotex", "scikit-image", "fastLBP", "Equal codes"]
    return format_table(header, rows)


@cache
def _compute_li_codes() -> tuple[list[tuple[np.ndarray, int]], np.ndarray]:
    """Return the code planes and bin count of each `li2022` operator on one film, and the mask."""
    pipeline = Pipeline.from_recipe(mammotex.load_recipe("li2022"))
    film = mammotex.read_mammogram(get_data_path("mias/mdb005.png"), 0.2)
    result = pipeline.run(ImageSource(open_image(film)), StepRunner())
    region = result.get_intermediates().regions[0]
    return [(region.codes(op), op.n_bins) for op in region.operators.values()], region.mask


def make_k_spectrum_task(r_max: int = 10) -> Callable[[], list[np.ndarray]]:
    """Return a function that computes the K-spectra of all 12 planes of `li2022` on one film."""
    stacks, mask = _compute_li_codes()
    return lambda: [mammotex.k_spectrum(codes, mask, n_bins, r_max) for codes, n_bins in stacks]


def measure_k_spectrum() -> str:
    operator = Operator(RINGS[1], LQP((0.02, 0.07), "relative"), "riu4")
    planes, mask, rows = operator.encode(load_tissue(237, 240)), np.ones((237, 240), bool), []

    def run_mammotex(intensity: np.ndarray | None) -> list[np.ndarray]:
        return [mammotex.k_spectrum(p, mask, operator.n_bins, 10, intensity) for p in planes]

    for name, intensity in (("Estimated", None), ("Supplied", np.ones(mask.shape))):
        curves, spatstat_time = run_kinhom(list(planes), mask, 10, intensity is not None)
        task = partial(run_mammotex, intensity)
        times = measure_best_times(*(bind_kernels(task, backend) for backend in BACKENDS))
        rows += [
            [name, backend, format_duration(seconds), format_baseline(spatstat_time, seconds)]
            for backend, seconds in zip(BACKENDS, times, strict=True)
        ]
    note = f"Of the {len(planes) * operator.n_bins} codes, {len(curves)} have two points or more."
    return format_table(["λ", "Back end", "mammotex", "spatstat"], rows) + f"\n\n{note}"


@dataclass
class _SquareTopology:
    radius: float
    points: int

    def offsets(self) -> np.ndarray:
        ring = Circle(1, self.points).offsets()
        return self.radius * ring / np.abs(ring).max(axis=1, keepdims=True)


class _BandEncoding:
    def intervals(self) -> list[tuple[float, float]]:
        return [(9, np.inf), (3, 9), (-9, -3), (-np.inf, -9)]


@dataclass
class _EncodingWithReference:
    """An encoding with the intervals of the built-in `encoding`, and a different `reference`."""

    encoding: Any
    reference: str

    def intervals(self) -> Any:
        return self.encoding.intervals()


def measure_encodings() -> str:
    from mammotex_patterns import CLBP, CSLBP, MedianPattern

    cases: dict[str, tuple[Any, Any]] = {
        f"LQP against the {name}": (_EncodingWithReference(LQP(), name.split()[0]), LQP())
        for name in ("opposite neighbour", "next neighbour", "mean", "median")
    }
    cases |= {"CS-LBP": (CSLBP(), LBP()), "The median pattern": (MedianPattern(), LBP())}
    cases |= {"CLBP in grey levels": (CLBP(5, "grey"), LTP()), "CLBP, by the mean": (CLBP(), LTP())}
    rows = []
    for name, (encoding, baseline) in cases.items():
        tasks = (make_multiscale_task(load_tissue(), encoding=e) for e in (encoding, baseline))
        seconds, baseline_time = measure_best_times(*map(bind_kernels, tasks), rounds=6)
        baseline_cell = f"{type(baseline).__name__}, {format_duration(baseline_time)}"
        ratio = format_ratio(seconds, baseline_time)
        rows.append([name, format_duration(seconds), baseline_cell, f"**{ratio}**"])
    return format_table(["Encoding", "Time", "With as many planes", "Ratio"], rows)


def measure_variations() -> str:
    image, rng = load_tissue(), np.random.default_rng(0)
    uint16_image, float_image = image * np.uint16(257), image.astype(np.float32)
    relative, quantile = LQP((0.02, 0.07), "relative"), LQP((0.5, 0.8), "quantile")
    disc_mask = np.hypot(*np.indices(image.shape) - 500) < 180
    squares = [_SquareTopology(ring.radius, ring.points) for ring in RINGS]
    make_task = make_multiscale_task
    operator_tasks = {
        "The base: uint8, LQP in grey levels, riu4": make_task(image),
        "A topology written in Python": make_task(image, rings=squares),
        "An encoding written in Python": make_task(image, encoding=_BandEncoding()),
        "Relative thresholds": make_task(image, encoding=relative),
        "Quantile thresholds": make_task(image, encoding=quantile),
        "uint16": make_task(uint16_image),
        "uint16, relative": make_task(uint16_image, encoding=relative),
        "float32": make_task(float_image),
        "float32, relative": make_task(float_image, encoding=relative),
        "float32, quantile": make_task(float_image, encoding=quantile),
        "Transposed in memory": make_task(image.T),
        "Bilinear": make_task(image, sampling="bilinear"),
        "Full mask": make_task(image, image >= 0),
        "A disc of 10% as mask": make_task(image, disc_mask),
        "1% of pixels, scattered, as mask": make_task(image, rng.random(image.shape) < 0.01),
        "8 neighbours a ring": make_task(image, rings=[Circle(c.radius, 8) for c in RINGS]),
        "24 neighbours a ring": make_task(image, rings=[Circle(c.radius, 24) for c in RINGS]),
        "Code planes, not histograms": make_task(image, method="encode"),
    }
    for encoding in (LBP(), LTP(), LSP()):
        operator_tasks[type(encoding).__name__] = make_task(image, encoding=encoding)
    for mapping in ("riu2", "u2", "ri", "none"):
        operator_tasks[f"Mapping {mapping}"] = make_task(image, mapping=mapping)
    spectrum_tasks = {f"K-spectrum, r_max {r}": make_k_spectrum_task(r) for r in (10, 25)}
    rows: list[tuple[str, ...]] = []
    for tasks in (operator_tasks, spectrum_tasks):
        columns = []
        for backend in SIMD_BACKENDS:
            bound_tasks = (bind_kernels(task, backend) for task in tasks.values())
            times = measure_best_times(*bound_tasks, seconds=6, rounds=6)
            columns.append([f"{format_duration(t)}, {format_ratio(t, times[0])}" for t in times])
        rows += zip(tasks, *columns, strict=True)
    return format_table(["Work", *SIMD_BACKENDS], rows)
