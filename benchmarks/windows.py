"""Texture features in windows, against other implementations."""

import logging
from collections.abc import Callable, Iterator

import numpy as np

import mammotex
from benchmarks.kernels import load_tissue
from benchmarks.pages import format_table
from benchmarks.timing import (
    bind_kernels,
    format_baseline,
    format_duration,
    format_ratio,
    measure_best_times,
)
from mammotex import LBP, Circle, Operator

LEVEL_COUNT, WINDOW_SIZE, ROW_COUNT, COLUMN_COUNT = 32, 32, 15, 25

# A baseline computes many features, and returns the contrast of each window in row-major order.
type Baseline = Callable[[], np.ndarray]


def _iterate_windows(image: np.ndarray) -> Iterator[np.ndarray]:
    for row, column in np.ndindex(ROW_COUNT, COLUMN_COUNT):
        top, left = row * WINDOW_SIZE, column * WINDOW_SIZE
        yield np.ascontiguousarray(image[top : top + WINDOW_SIZE, left : left + WINDOW_SIZE])


def _make_nyxus_baseline(binned: np.ndarray) -> Baseline:
    from nyxus import Nyxus

    engine = Nyxus(["*ALL_GLCM*", "*ALL_GLRLM*"], ibsi=True, n_feature_calc_threads=1)
    window_ids = np.arange(ROW_COUNT * COLUMN_COUNT).reshape(ROW_COUNT, COLUMN_COUNT) + 1
    label_map = np.kron(window_ids, np.ones((WINDOW_SIZE, WINDOW_SIZE)))
    arrays = (binned + 1).astype(np.uint32), label_map.astype(np.uint32)
    return lambda: engine.featurize(*arrays)["GLCM_CONTRAST_AVE"].to_numpy()


def _make_pyradiomics_baseline(binned: np.ndarray) -> Baseline:
    import SimpleITK
    from radiomics import glcm, glrlm

    logging.getLogger("radiomics").setLevel(logging.ERROR)  # it logs a warning for each window
    images = [SimpleITK.GetImageFromArray(window + 1) for window in _iterate_windows(binned)]
    mask = SimpleITK.GetImageFromArray(np.ones((WINDOW_SIZE, WINDOW_SIZE), np.uint8))

    def compute_contrast(image: object) -> float:
        glcm_features = glcm.RadiomicsGLCM(image, mask, binWidth=1)
        glcm_features.enableAllFeatures()
        glcm_features.enableFeatureByName("MCC", False)  # slow, and not an IBSI feature
        glrlm.RadiomicsGLRLM(image, mask, binWidth=1).execute()
        return glcm_features.execute()["Contrast"]

    return lambda: np.array([compute_contrast(image) for image in images])


def _make_skimage_baseline(binned: np.ndarray) -> Baseline:
    from skimage.feature import graycomatrix, graycoprops

    names = "contrast", "dissimilarity", "homogeneity", "ASM", "energy", "correlation"

    def compute_features(window: np.ndarray) -> list[float]:
        matrix = graycomatrix(window, [1], np.arange(4) * np.pi / 4, LEVEL_COUNT, True, True)
        return [graycoprops(matrix, name).mean() for name in names]

    return lambda: np.array([compute_features(window) for window in _iterate_windows(binned)])[:, 0]


def measure_matrix_features() -> str:
    image = load_tissue(ROW_COUNT * WINDOW_SIZE, COLUMN_COUNT * WINDOW_SIZE).astype(float)
    binned = ((image - image.min()) * LEVEL_COUNT / (np.ptp(image) + 1)).astype(np.uint8)

    def run_glcm() -> np.ndarray:
        return mammotex.glcm(binned, levels=LEVEL_COUNT, window=WINDOW_SIZE)["contrast"].ravel()

    def run_glcm_and_glrlm() -> np.ndarray:
        mammotex.glrlm(binned, levels=LEVEL_COUNT, window=WINDOW_SIZE)
        return run_glcm()

    rows = []
    for title, name, run_mammotex, make_baseline in (
        ("GLCM and run lengths", "Nyxus", run_glcm_and_glrlm, _make_nyxus_baseline),
        ("GLCM and run lengths", "pyradiomics", run_glcm_and_glrlm, _make_pyradiomics_baseline),
        ("GLCM", "scikit-image", run_glcm, _make_skimage_baseline),
    ):
        run_baseline = make_baseline(binned)
        assert np.allclose(run_mammotex(), run_baseline()), f"The contrast differs from {name}'s."
        seconds, baseline_time = measure_best_times(bind_kernels(run_mammotex), run_baseline)
        baseline_cell = f"{name}, {format_duration(baseline_time)}"
        speedup = format_ratio(baseline_time, seconds)
        rows.append([title, format_duration(seconds), baseline_cell, f"**{speedup}**"])
    return format_table(["Work", "mammotex", "Rival", "Ratio"], rows)


def measure_sliding_histograms() -> str:
    from skimage.feature import local_binary_pattern
    from skimage.filters.rank import windowed_histogram

    image, operator = load_tissue(), Operator(Circle(1, 8), LBP(), "riu2", sampling="bilinear")

    def measure_window(size: int) -> list[str]:
        def run_skimage() -> np.ndarray:
            codes = local_binary_pattern(image, 8, 1, "uniform").astype(np.uint8)
            return windowed_histogram(codes, np.ones((size, size), bool), n_bins=10)

        run_mammotex = bind_kernels(lambda: operator.local_histograms(image, size, 1))
        seconds, skimage_time = measure_best_times(run_mammotex, run_skimage)
        return [f"{size}×{size}", format_duration(seconds), format_baseline(skimage_time, seconds)]

    return format_table(["Window", "mammotex", "scikit-image"], map(measure_window, (7, 31, 127)))
