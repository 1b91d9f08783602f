"""Published values, the geometry of the topologies, and input validation."""

import multiprocessing
import pickle
import sys

import numpy as np
import pytest

import mammotex
from mammotex import LBP, LQP, LTP, Circle, Operator
from mammotex.errors import ImageError, MammotexError, PluginError, UsageError
from mammotex.texture.mappings import RIU4


def test_encode_returns_expected_codes_for_3x3_image():
    image = np.array([[0, 107, 0], [95, 100, 112], [0, 87, 0]], np.uint8)
    codes = Operator(Circle(1, 4), LQP((5, 12)), "none").encode(image)[:, 1, 1]
    # d is +12 east, +7 north, −5 west (in no plane: the papers' intervals are asymmetric) and −13
    # south.
    assert codes.tolist() == [0b0001, 0b0010, 0, 0b1000]


def test_riu4_maps_runs_of_two_and_three_to_code_15():
    assert RIU4().bins(np.array([0b11001110, 0b11101100], np.uint32), 8).tolist() == [15, 15]


@pytest.mark.parametrize("points", range(6, 17))
def test_riu4_uses_every_bin(points):
    used_bins = np.unique(RIU4().bins(np.arange(1 << points, dtype=np.uint32), points))
    assert used_bins.tolist() == list(range(Operator(Circle(2, points), LBP(), "riu4").n_bins))


def test_feature_counts_match_published_values():
    def count_features(mapping):
        return sum(4 * Operator(Circle(5, p), LQP(), mapping).n_bins for p in (10, 14, 18))

    assert (count_features("riu2"), count_features("riu4")) == (192, 656)


@pytest.mark.parametrize(
    ("mapping", "points", "bins", "dtype"),
    [
        ("none", 8, 256, "uint8"),
        ("none", 18, 2**18, "uint32"),
        ("ri", 18, 14602, "uint16"),
        ("u2", 18, 309, "uint16"),
        ("riu4", 32, 259, "uint16"),
    ],
)
def test_mapping_determines_bin_count_and_dtype(mapping, points, bins, dtype):
    operator = Operator(Circle(4, points), LBP(), mapping)
    assert (operator.n_bins, operator.encode(np.eye(3)).dtype) == (bins, dtype)


def test_offsets_round_half_away_from_zero_and_rotate_counter_clockwise():
    assert Operator(Circle(3, 12), LBP()).offsets[1:3].tolist() == [[3, 2], [2, 3]]
    assert Operator(mammotex.Ellipse(2, 5, 4), LBP(), angle=90).offsets[:2].tolist() == [
        [0, 2],
        [-5, 0],
    ]


def test_parabola_has_equal_arc_lengths():
    x, y = mammotex.Parabola(5, 10).offsets().T
    assert (x[0], x[-1]) == pytest.approx((50**0.5, -(50**0.5)))
    assert y == pytest.approx(10 - x**2 / 5)
    dense_x = np.linspace(x[:-1], x[1:], 5000)
    arcs = np.hypot(np.diff(dense_x, axis=0), np.diff(dense_x**2 / 5, axis=0)).sum(axis=0)
    assert arcs == pytest.approx(arcs[0], rel=1e-6)


def test_hyperbola_ascends_right_branch_and_descends_left():
    x, y = mammotex.Hyperbola(5, 10, 10).offsets().T
    assert y.tolist() == [-10, -5, 0, 5, 10, 10, 5, 0, -5, -10]
    assert x == pytest.approx(np.repeat([5, -5], 5) * np.sqrt(1 + y**2 / 100))


def test_unpickled_operator_returns_equal_codes():
    operator, image = Operator(Circle(2, 10), LQP(), "ri"), np.arange(400).reshape(20, 20) % 37
    assert np.array_equal(
        pickle.loads(pickle.dumps(operator)).encode(image), operator.encode(image)
    )


def _count_pixels_on_two_threads(_=None):
    with mammotex.kernels(threads=2):
        return Operator(Circle(1, 8), LBP()).histogram(np.zeros((600, 600), np.uint8)).sum()


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_thread_pool_runs_after_fork():
    assert _count_pixels_on_two_threads() == 360_000
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(_count_pixels_on_two_threads).get(timeout=60) == 360_000


class StubEncoding:
    def __init__(self, planes, reference="centre"):
        self.intervals, self.reference = lambda: planes, reference


def test_planes_are_named_by_their_intervals():
    def get_plane_names(encoding):
        return Operator(Circle(1, 8), encoding).plane_names

    assert get_plane_names(LQP((5, 12))) == ["d ≥ 12", "5 ≤ d < 12", "−12 ≤ d < −5", "d < −12"]
    assert get_plane_names(LTP(0.07, "relative")) == ["d ≥ 7%", "d ≤ −7%"]
    assert get_plane_names(StubEncoding([[(-np.inf, -2), (2, np.inf)]])) == ["d < −2 or d ≥ 2"]


LBP_OPERATOR = Operator(Circle(1, 8), LBP())


def make_operator(encoding=None, points=8, radius=1, **options):
    return Operator(Circle(radius, points), encoding or LBP(), **options)


@pytest.mark.parametrize(
    ("call", "error_type", "pattern"),
    [
        (lambda: LQP((12, 5)), UsageError, r"thresholds.*\[12, 5\]"),
        (lambda: LQP((5, 5)), UsageError, r"thresholds.*\[5, 5\]"),
        (lambda: LQP(5), UsageError, r"2 .*threshold.*\[5\]"),
        (lambda: LQP(None), UsageError, r"2 .*threshold.*\[None\]"),
        (lambda: LQP((5, 12), "quantile"), UsageError, r"0 to 1.*\[5, 12\]"),
        (lambda: LTP(5, "gray"), UsageError, "units.*'gray'"),
        (lambda: Circle(0, 8), UsageError, r"radius.*\b0"),
        (lambda: Circle(2, 33), UsageError, "points.*32.*33"),
        (lambda: mammotex.Hyperbola(1, 2, 7), UsageError, "points.*7"),
        (lambda: make_operator(radius=1e9), PluginError, r"Circle.*1e\+09.*512"),
        (lambda: make_operator(points=24, mapping="ri"), PluginError, "RI.*20.*24"),
        (lambda: make_operator(mapping="riu3"), PluginError, "mapping.*'riu3'"),
        (lambda: make_operator(angle="north"), UsageError, "angle.*'north'"),
        (lambda: make_operator(sampling="cubic"), UsageError, "sampling.*'cubic'"),
        (lambda: make_operator(StubEncoding([(0, 1)], "opposite"), 7), UsageError, "opposite.*7"),
        (lambda: make_operator(StubEncoding([(0, 1)], "left")), PluginError, "reference.*'left'"),
        (lambda: make_operator(StubEncoding([[]])), PluginError, "StubEncoding.*0 intervals"),
        (lambda: make_operator(LTP(0.1, "relative")).encode(-np.eye(3)), ImageError, "-1"),
        (lambda: LBP_OPERATOR.encode(np.array([[1, np.nan]])), ImageError, "NaN"),
        (lambda: LBP_OPERATOR.encode(np.zeros((2, 2, 3))), ImageError, r"\(2, 2, 3\)"),
        (lambda: LBP_OPERATOR.encode(np.zeros((2, 2), complex)), ImageError, "complex128"),
        (lambda: LBP_OPERATOR.encode([[1, 2], [3]]), ImageError, "image.*ValueError"),
        (lambda: LBP_OPERATOR.histogram(np.eye(3), np.zeros((3, 3))), ImageError, "mask.*empty"),
        (lambda: LBP_OPERATOR.histogram(np.eye(3), np.ones((3, 4))), ImageError, r"mask.*\(3, 4\)"),
        (lambda: LBP_OPERATOR.local_histograms(np.eye(9)), UsageError, "window=32.*9×9"),
        (lambda: LBP_OPERATOR.local_histograms(np.eye(9), 3, 0), UsageError, r"step.*\b0"),
        (
            lambda: make_operator(points=20, mapping="none").local_histograms(np.eye(99), 3, 1),
            UsageError,
            "9,409.*2,147,483,648",
        ),
        (lambda: mammotex.local_binary_pattern(np.eye(3, dtype=int), 8, 1e9), MammotexError, "512"),
        (lambda: mammotex.local_binary_pattern(np.eye(3), np.nan, 1), UsageError, "P .*nan"),
        (lambda: mammotex.kernels(threads=0).__enter__(), UsageError, r"threads.*\b0"),
    ],
)
def test_invalid_argument_raises_error_with_its_value(call, error_type, pattern):
    with pytest.raises(error_type, match=pattern) as caught:
        call()
    is_about_pixels = error_type is ImageError and not pattern.startswith("mask")
    expected_code = "invalid-pixels" if is_about_pixels else error_type.reason_code
    assert caught.value.reason_code == expected_code
