"""Contract checks for plugin authors, built on hypothesis (the `testing` extra).

Call one with an instance, from your own tests: `check_topology(Diamond(radius=3, points=8))`.
They are seeded, and raise `AssertionError` or `PluginError` with the violated requirement.
"""

import pickle
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from mammotex.errors import Unsuitable
from mammotex.imaging.mammogram import Mammogram
from mammotex.imaging.masks import DENSE
from mammotex.imaging.phantoms import phantom
from mammotex.io.loading import read_mammogram
from mammotex.learning.estimators import fit_decision, fit_selector
from mammotex.plugins.pickling import serialize_plugins
from mammotex.preprocess.crop import CropBorders
from mammotex.preprocess.preprocessor import CheckedPreprocessor, Preprocessor
from mammotex.segmentation.classic.anatomical import Anatomical
from mammotex.segmentation.classic.fat_contrast import FatContrast
from mammotex.segmentation.dense_tissue import DenseTissue, add_dense_tissue
from mammotex.segmentation.regions import RegionPicker, select_region_mask
from mammotex.segmentation.scaling import Scale, rescale_image
from mammotex.segmentation.segmenter import Segmenter, run_segmenter
from mammotex.texture.descriptors import Descriptor, compute_features
from mammotex.texture.encodings import LBP, LQP, Encoding, compile_encoding
from mammotex.texture.mappings import CodeMapping
from mammotex.texture.operator import Operator
from mammotex.texture.region import Region
from mammotex.texture.topologies import Circle, Topology, compute_offsets

try:
    from hypothesis import HealthCheck, given, settings
    from hypothesis import strategies as st
    from hypothesis.extra.numpy import array_shapes, arrays
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'mammotex.testing needs hypothesis. Install the extra: pip install "mammotex[testing]"',
        name=error.name,
    ) from None

_TOLERANCE = 1e-9  # in pixels, and in radians
# A flipped input may correlate with a preprocessor's output this much better than the aligned one.
_MAX_CORRELATION_GAIN = 0.2
_IMAGES = arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=24))
_SEEDS = st.integers(0, 2**16)
_VIEWS = st.sampled_from(["MLO", "CC"])
_PHANTOMS = st.builds(phantom, st.floats(0.05, 0.9), _SEEDS, _VIEWS, st.just(0.8))
_CROPPED_PHANTOMS = _PHANTOMS.map(CropBorders().process_image)
_DATASETS = st.tuples(_SEEDS, st.integers(2, 4))


def _run_property(strategy: st.SearchStrategy, max_examples: int) -> Callable[[Callable], None]:
    """Return a decorator that runs its function at once, on examples from `strategy`."""
    configure = settings(
        max_examples=max_examples,
        derandomize=True,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    return lambda check: configure(given(strategy)(check))()


def _assert_contract(condition: Any, plugin: object, requirement: str) -> None:
    if not condition:
        raise AssertionError(f"{type(plugin).__name__} must {requirement}.")


def _assert_unchanged(plugin: object, *pairs: tuple[np.ndarray, np.ndarray]) -> None:
    _assert_contract(all(np.array_equal(*pair) for pair in pairs), plugin, "not change its input")


def _copy_by_pickle(plugin: Any) -> Any:
    """Return the plugin as a worker process receives it."""
    return pickle.loads(serialize_plugins(plugin))


def _segment_phantom(mammogram: Mammogram, pixel_mm: float) -> Region:
    masks = add_dense_tissue(FatContrast(), mammogram, run_segmenter(Anatomical(), mammogram))
    return rescale_image(Scale(pixel_mm), mammogram, masks)


def _check_operator(operator: Operator, plugin: object) -> None:
    @_run_property(_IMAGES, 25)
    def check_histogram(image: np.ndarray) -> None:
        planes = operator.encode(image)
        expected = [np.bincount(plane.ravel(), minlength=operator.n_bins) for plane in planes]
        is_equal = np.array_equal(expected, operator.histogram(image))
        _assert_contract(is_equal, plugin, "give codes in range")


def _is_in_ring_order(offsets: np.ndarray) -> bool:
    """Whether the angles are monotonic, and cover one revolution, or more for a spiral.

    Mappings treat adjacent offsets as adjacent on the ring.
    """
    angles, radii = np.arctan2(offsets[:, 1], offsets[:, 0]), np.hypot(*offsets.T)
    is_spiral = (np.diff(radii) > _TOLERANCE).all() or (np.diff(radii) < -_TOLERANCE).all()
    for direction in (1, -1):
        # Each step's angle, from 0 to 2π. The last step returns to the first offset.
        steps = (direction * (np.roll(angles, -1) - angles) + _TOLERANCE) % (2 * np.pi)
        if round(steps.sum() / (2 * np.pi)) <= 1 or (is_spiral and (steps[:-1] < np.pi).all()):
            return True
    return False


def check_topology(topology: Topology) -> None:
    """Check that the offsets circle the centre in order, survive pickling, and run on the kernel.

    Examples
    --------
    >>> import mammotex
    >>> check_topology(mammotex.Circle(radius=2, points=8))
    """
    offsets = compute_offsets(topology)
    is_repeatable = np.array_equal(offsets, compute_offsets(_copy_by_pickle(topology)))
    _assert_contract(is_repeatable, topology, "give the same offsets every time")
    excludes_centre = np.hypot(*offsets.T).min() > _TOLERANCE
    _assert_contract(excludes_centre, topology, "leave out the centre, (0, 0)")
    is_ordered = _is_in_ring_order(offsets)
    _assert_contract(is_ordered, topology, "give its neighbours in order round the centre")
    for sampling in ("nearest", "bilinear"):
        _check_operator(Operator(topology, LQP(), "riu4", sampling=sampling), topology)


def check_encoding(encoding: Encoding) -> None:
    """Check that the intervals are valid, survive pickling, and run on the kernel.

    Examples
    --------
    >>> import mammotex
    >>> check_encoding(mammotex.LTP(threshold=3))
    """
    is_repeatable = compile_encoding(encoding) == compile_encoding(_copy_by_pickle(encoding))
    _assert_contract(is_repeatable, encoding, "give the same intervals every time")
    _check_operator(Operator(Circle(2, 8), encoding), encoding)


def check_mapping(mapping: CodeMapping, points: int = 8) -> None:
    """Check that a pattern's bin is an integer that does not depend on the other patterns.

    Examples
    --------
    >>> class Parity:
    ...     def bins(self, patterns, points):
    ...         return patterns % 2
    >>> check_mapping(Parity())
    """
    _check_operator(Operator(Circle(2, points), LBP(), mapping), mapping)
    all_patterns = np.arange(1 << points, dtype=np.uint32)
    table = np.asarray(_copy_by_pickle(mapping).bins(all_patterns, points))

    @_run_property(
        arrays(np.uint32, st.integers(1, 20), elements=st.integers(0, 2**points - 1)), 25
    )
    def check_bins(patterns: np.ndarray) -> None:
        is_equal = np.array_equal(mapping.bins(patterns.copy(), points), table[patterns])
        _assert_contract(is_equal, mapping, "give a pattern the same bin in any array")


def check_descriptor(descriptor: Descriptor) -> None:
    """Check that the features are finite, repeatable and identically named for every image.

    Examples
    --------
    >>> class Mean:
    ...     def describe(self, region):
    ...         return {"mean": region.image[region.mask].mean()}
    >>> check_descriptor(Mean())
    """
    name_lists: list[list[str]] = []

    @_run_property(st.tuples(_CROPPED_PHANTOMS, st.booleans()), 6)
    def check_features(case: tuple[Mammogram, bool]) -> None:
        region = _segment_phantom(case[0], 1.0)
        image = np.full_like(region.image, 100) if case[1] else region.image  # zero variance
        region = replace(region, image=image, operators={"ring": Operator(Circle(2, 8), LQP())})
        original_image, original_mask = image.copy(), region.mask.copy()
        (names, values), (_, repeated) = (
            compute_features(plugin, replace(region))
            for plugin in (descriptor, _copy_by_pickle(descriptor))
        )
        name_lists.append(names)
        _assert_contract(names == name_lists[0], descriptor, "give the same names for every image")
        _assert_unchanged(descriptor, (original_image, image), (original_mask, region.mask))
        is_repeatable = np.array_equal(values, repeated)
        _assert_contract(is_repeatable, descriptor, "give the same values every time")


def check_preprocessor(preprocessor: Preprocessor) -> None:
    """Check that the result is repeatable, within 0 to 255, and consistent with its transform.

    The preprocessor must not modify its input. Phantoms that it rejects are not checked.

    Examples
    --------
    >>> import dataclasses
    >>> class Gamma:
    ...     def process_image(self, mammogram):
    ...         return dataclasses.replace(mammogram, pixels=255 * (mammogram.pixels / 255) ** 0.8)
    >>> check_preprocessor(Gamma())
    """

    @_run_property(_PHANTOMS, 6)
    def check_result(image: Mammogram) -> None:
        mammogram = read_mammogram(image)
        original = mammogram.pixels.copy()
        try:
            result = CheckedPreprocessor(preprocessor).process_image(mammogram)
        except Unsuitable:
            return
        repeated = _copy_by_pickle(preprocessor).process_image(mammogram)
        _assert_unchanged(preprocessor, (original, mammogram.pixels))
        is_repeatable = np.array_equal(result.pixels, np.asarray(repeated.pixels, np.float32))
        _assert_contract(is_repeatable, preprocessor, "be repeatable")
        is_in_range = result.pixels.min() >= 0 and result.pixels.max() < 256
        _assert_contract(is_in_range, preprocessor, "return intensities from 0 to 255")
        aligned = result.transform.apply(original)
        flipped = aligned[::-1], aligned[:, ::-1], aligned[::-1, ::-1]
        gain = max(_correlate_images(result.pixels, each) for each in flipped)
        gain -= _correlate_images(result.pixels, aligned)
        requirement = "change the geometry only with crop, flip, rotate and transpose"
        _assert_contract(gain <= _MAX_CORRELATION_GAIN, preprocessor, requirement)


def _correlate_images(first: np.ndarray, second: np.ndarray) -> float:
    """Return the absolute value of Pearson's correlation, or 0 if an image is uniform."""
    if not (np.ptp(first) and np.ptp(second)):
        return 0.0
    return abs(float(np.corrcoef(first.ravel(), second.ravel())[0, 1]))


def check_segmenter(segmenter: Segmenter) -> None:
    """Check that the masks are repeatable, and cover most of a phantom's breast and little else.

    Examples
    --------
    >>> import mammotex
    >>> class Threshold:
    ...     def segment(self, mammogram):
    ...         return mammotex.Masks(mammogram.pixels > 10, mammogram.pixels < 0)
    >>> check_segmenter(Threshold())
    """

    @_run_property(_CROPPED_PHANTOMS, 6)
    def check_masks(mammogram: Mammogram) -> None:
        original = mammogram.pixels.copy()
        masks, repeated = (
            run_segmenter(s, mammogram) for s in (segmenter, _copy_by_pickle(segmenter))
        )
        _assert_unchanged(segmenter, (original, mammogram.pixels))
        is_repeatable = np.array_equal(masks.to_label_map(), repeated.to_label_map())
        _assert_contract(is_repeatable, segmenter, "be repeatable")
        breast, tissue = masks.resize(original.shape).breast, original > 0
        finds_breast = breast[tissue].mean() > 0.5 > breast[~tissue].mean()
        _assert_contract(finds_breast, segmenter, "find the breast")


def check_dense_tissue(estimator: DenseTissue) -> None:
    """Check that the mask is repeatable, and larger in a denser phantom.

    Examples
    --------
    >>> class Threshold:
    ...     def find(self, mammogram, masks):
    ...         return mammogram.pixels > 140
    >>> check_dense_tissue(Threshold())
    """

    @_run_property(st.tuples(_SEEDS, _VIEWS), 3)
    def check_areas(case: tuple[int, str]) -> None:
        areas = []
        for density in (0.1, 0.8):
            mammogram = CropBorders().process_image(phantom(density, *case, pixel_mm=0.8))
            masks = run_segmenter(Anatomical(), mammogram)
            pixels, original_labels = mammogram.pixels.copy(), masks.to_label_map()
            labels, repeated = (
                add_dense_tissue(plugin, mammogram, masks).to_label_map()
                for plugin in (estimator, _copy_by_pickle(estimator))
            )
            pairs = (pixels, mammogram.pixels), (original_labels, masks.to_label_map())
            _assert_unchanged(estimator, *pairs)
            _assert_contract(np.array_equal(labels, repeated), estimator, "be repeatable")
            areas.append(np.count_nonzero(labels == DENSE))
        _assert_contract(
            areas[0] < areas[1], estimator, "find more dense tissue in a denser breast"
        )


def check_region(region: RegionPicker) -> None:
    """Check that the region is a repeatable part of the body, at any pixel size.

    Examples
    --------
    >>> class Deep:
    ...     def select(self, masks, pixel_mm):
    ...         return masks.breast & (masks.depth * pixel_mm > 10)
    >>> check_region(Deep())
    """

    @_run_property(st.tuples(_CROPPED_PHANTOMS, st.sampled_from([0.4, 1.0, 2.0])), 6)
    def check_mask(case: tuple[Mammogram, float]) -> None:
        masks = _segment_phantom(*case).masks
        labels = masks.to_label_map()
        mask, repeated = (
            select_region_mask(plugin, masks, case[1])
            for plugin in (region, _copy_by_pickle(region))
        )
        _assert_unchanged(region, (labels, masks.to_label_map()))
        _assert_contract(np.array_equal(mask, repeated), region, "be repeatable")
        _assert_contract(labels[mask].all(), region, "stay within the breast and muscle")


def _generate_dataset(seed: int, class_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return columns that increase with the class, columns of noise, and a constant column."""
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(60) % class_count)
    X = random.normal(size=(60, 12)) + np.outer(y, [4] * 5 + [0] * 7)
    X[:, -1] = 0
    return X, y


def _clone_with_seed(estimator: Any) -> Any:
    copy = clone(_copy_by_pickle(estimator))
    return copy.set_params(random_state=0) if "random_state" in copy.get_params() else copy


def check_selector(selector: Any) -> None:
    """Check that the selector can be cloned, and repeatably keeps at least one column.

    Examples
    --------
    >>> import mammotex
    >>> check_selector(mammotex.DPS())
    """

    @_run_property(_DATASETS, 4)
    def check_support(case: tuple[int, int]) -> None:
        X, y = _generate_dataset(*case)
        X = np.abs(X)
        original, clones = X.copy(), [_clone_with_seed(selector) for _ in range(2)]
        for each in clones:
            fit_selector(each, X, y, np.zeros(X.shape[1], int))
        support, repeated = (np.asarray(each.get_support()) for each in clones)
        is_mask = support.dtype == bool and support.shape == X.shape[1:] and support.any()
        _assert_contract(is_mask, selector, "give a boolean mask that keeps at least one column")
        _assert_unchanged(selector, (original, X))
        is_repeatable = np.array_equal(support, repeated)
        _assert_contract(is_repeatable, selector, "be repeatable for one random_state")


def check_classifier(classifier: Any) -> None:
    """Check that the classifier learns an easy problem repeatably, and scores as it predicts.

    Examples
    --------
    >>> import mammotex
    >>> check_classifier(mammotex.Ordinal(alpha=1))
    """

    @_run_property(_DATASETS, 4)
    def check_scores(case: tuple[int, int]) -> None:
        X, y = _generate_dataset(*case)
        X = (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1)
        clones = [_clone_with_seed(classifier) for _ in range(2)]
        scores, repeated = (fit_decision(each, X, y).scores(X) for each in clones)
        is_valid = scores.shape == (len(y), case[1]) and np.isfinite(scores).all()
        _assert_contract(is_valid, classifier, "give a finite score for each class")
        is_repeatable = np.allclose(scores, repeated)
        _assert_contract(is_repeatable, classifier, "be repeatable for one random_state")
        predicted = scores.argmax(axis=1)
        agreement = np.mean(predicted == clones[0].predict(X))
        _assert_contract(agreement > 0.9, classifier, "score as it predicts")
        beats_chance = np.mean(predicted == y) > 0.15 + 1 / case[1]
        _assert_contract(beats_chance, classifier, "learn well-separated classes")
