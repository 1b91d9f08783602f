"""Reference implementations of the kernels in plain NumPy, written for clarity, not speed."""

from fractions import Fraction
from functools import cache
from itertools import groupby

import numpy as np

from mammotex import Interval


def compute_differences(image, operator):
    """Return each neighbour minus its centre, with shape (points, H, W)."""
    image = image.astype(float)
    rows, columns = np.indices(image.shape)

    def sample_difference(down, right):
        r = np.clip(rows + int(down), 0, image.shape[0] - 1)
        return image[r, np.clip(columns + int(right), 0, image.shape[1] - 1)] - image

    result = []
    for x, y in operator.offsets * [1, -1]:
        left, top = np.floor(x), np.floor(y)
        x_weights, y_weights = (left + 1 - x, x - left), (top + 1 - y, y - top)
        result.append(
            sum(
                sample_difference(top + j, left + i) * (x_weights[i] * y_weights[j])
                for j in (0, 1)
                for i in (0, 1)
            )
        )
    return np.array(result)


def subtract_reference(image, operator):
    """Return each bit's d and reference, and the factor that scales both to keep them integers."""
    d, centre = compute_differences(image, operator), image.astype(float)
    reference = getattr(operator.encoding, "reference", "centre")
    if reference == "centre":
        return d, centre, 1
    ring, half = centre + d, len(d) // 2
    if reference == "opposite":
        return ring[:half] - ring[half:], ring[half:], 1
    if reference == "next":
        return ring - np.roll(ring, -1, 0), np.roll(ring, -1, 0), 1
    count = len(d) if reference == "mean" else 2
    total = ring.sum(axis=0) if reference == "mean" else 2 * np.median(ring, axis=0)
    return count * ring - total, total, count


def compute_patterns(image, operator, mask=None):
    """Return the unmapped bit patterns, with shape (planes, H, W)."""
    d, reference, count = subtract_reference(image, operator)
    units = getattr(operator.encoding, "units", "grey")
    magnitudes = np.abs(d if mask is None else d[:, mask])

    def subtract_threshold(endpoint):
        if np.isinf(endpoint):
            return d - endpoint
        if units == "quantile":
            return d - np.sign(endpoint) * np.quantile(magnitudes, abs(endpoint))
        if units == "mean":
            return d - endpoint * magnitudes.mean()
        exact = Fraction(str(endpoint))
        scale = count if units == "grey" else reference
        return d * exact.denominator - scale * exact.numerator

    def is_in_interval(low, high, includes_low, includes_high):
        above = subtract_threshold(low) >= 0 if includes_low else subtract_threshold(low) > 0
        below = subtract_threshold(high) <= 0 if includes_high else subtract_threshold(high) < 0
        return above & below

    planes = []
    for plane in operator.encoding.intervals():
        union = plane if isinstance(plane, list) else [plane]
        bits = np.any([is_in_interval(*Interval(*interval)) for interval in union], axis=0)
        planes.append(np.tensordot(1 << np.arange(len(d)), bits, 1))
    return np.array(planes)


def list_rotations(pattern, points):
    text = format(pattern, f"0{points}b")
    return [text[i:] + text[:i] for i in range(points)]


def compute_run_lengths(pattern, points):
    return sorted(
        len(list(run)) for bit, run in groupby(min(list_rotations(pattern, points))) if bit == "1"
    )


@cache
def _list_ranked_patterns(mapping, points):
    all_patterns = range(1 << points)
    if mapping == "ri":
        return sorted({min(list_rotations(p, points)) for p in all_patterns})
    return [p for p in all_patterns if len(compute_run_lengths(p, points)) <= 1]


def map_pattern(pattern, points, mapping):
    runs = compute_run_lengths(pattern, points)
    if mapping == "none":
        return pattern
    if mapping == "ri":
        return _list_ranked_patterns("ri", points).index(min(list_rotations(pattern, points)))
    if mapping == "u2":
        return (
            _list_ranked_patterns("u2", points).index(pattern)
            if len(runs) <= 1
            else points**2 - points + 2
        )
    if len(runs) <= 1:
        return sum(runs)
    if mapping == "riu2":
        return points + 1
    if len(runs) == 2:
        x, y = runs
        return points + sum(points - 3 - 2 * (n - 1) for n in range(1, x)) + y - x + 1
    return int(np.ceil((points**2 + 11) / 4)) - 1


def compute_codes(image, operator, mask=None):
    bits = compute_patterns(image, operator, mask)
    unique_patterns, inverse = np.unique(bits, return_inverse=True)
    points = len(subtract_reference(image[:1, :1], operator)[0])
    mapped = [map_pattern(int(p), points, operator.mapping) for p in unique_patterns]
    return np.array(mapped)[inverse].reshape(bits.shape)


def compute_k_inhom(plane, mask, n_codes, r_max, intensity=None):
    window = np.argwhere(mask)
    outside = np.argwhere(~np.pad(mask, 1)) - 1
    sigma = (np.ptp(window, axis=0).min() + 1) / 8

    def compute_squared_distances(a, b):
        return ((a[:, None] - b[None]) ** 2).sum(axis=2)

    k = np.full((n_codes, r_max), np.nan)
    for value in range(n_codes):
        points = np.argwhere(mask & (plane == value))
        if len(points) < 2:
            continue
        squared_distances = compute_squared_distances(points, points).astype(float)
        np.fill_diagonal(squared_distances, np.inf)
        if intensity is None:
            kernel_sums = np.maximum(np.exp(-squared_distances / (2 * sigma**2)).sum(axis=1), 1e-12)
            weights = (
                np.exp(-compute_squared_distances(points, window) / (2 * sigma**2)).sum(axis=1)
                / kernel_sums
            )
        else:
            weights = 1 / intensity[tuple(points.T)]
        squared_border_distances = compute_squared_distances(points, outside).min(axis=1)
        for r in range(1, r_max + 1):
            is_interior = squared_border_distances > r * r
            if is_interior.any():
                pair_sum = (
                    weights[is_interior] @ (squared_distances[is_interior] <= r * r) @ weights
                )
                k[value, r - 1] = mask.sum() / weights.sum() * pair_sum / weights[is_interior].sum()
    return k


DIRECTIONS = [(0, 1), (1, -1), (1, 0), (1, 1)]


def compute_entropy(p):
    return -(p[p > 0] * np.log2(p[p > 0])).sum()


def average_features(by_direction):
    return {name: np.mean([d[name] for d in by_direction]) for name in by_direction[0]}


def compute_glcm(binned, mask, levels, distance):
    """Return the features by the formulas in IBSI's manual, or None if there is no pixel pair."""
    inside, by_direction = set(map(tuple, np.argwhere(mask))), []
    for down, right in np.multiply(DIRECTIONS, distance):
        counts = np.zeros((levels, levels))
        for y, x in inside:
            if (y + down, x + right) in inside:
                counts[binned[y, x], binned[y + down, x + right]] += 1
        if counts.any():
            by_direction.append(
                compute_cooccurrence_features((counts + counts.T) / (2 * counts.sum()))
            )
    return average_features(by_direction) if by_direction else None


def compute_cooccurrence_features(p):
    i, j = np.indices(p.shape) + 1
    k, n, marginal = abs(i - j), len(p), p.sum(axis=1)
    mean, difference_mean, sum_mean = (i * p).sum(), (k * p).sum(), ((i + j) * p).sum()
    variance, product = ((i - mean) ** 2 * p).sum(), np.outer(marginal, marginal)
    is_constant, hxy1 = np.count_nonzero(p) == 1, -(p[p > 0] * np.log2(product[p > 0])).sum()
    return {
        "joint_maximum": p.max(),
        "joint_average": mean,
        "joint_variance": variance,
        "joint_entropy": compute_entropy(p),
        "difference_average": difference_mean,
        "difference_variance": ((k - difference_mean) ** 2 * p).sum(),
        "difference_entropy": compute_entropy(np.bincount(k.ravel(), p.ravel())),
        "sum_average": sum_mean,
        "sum_variance": ((i + j - sum_mean) ** 2 * p).sum(),
        "sum_entropy": compute_entropy(np.bincount((i + j).ravel(), p.ravel())),
        "angular_second_moment": (p**2).sum(),
        "contrast": (k**2 * p).sum(),
        "dissimilarity": difference_mean,
        "inverse_difference": (p / (1 + k)).sum(),
        "normalised_inverse_difference": (p / (1 + k / n)).sum(),
        "inverse_difference_moment": (p / (1 + k**2)).sum(),
        "normalised_inverse_difference_moment": (p / (1 + k**2 / n**2)).sum(),
        "inverse_variance": (p[k > 0] / k[k > 0] ** 2).sum(),
        "correlation": 1 if is_constant else ((i - mean) * (j - mean) * p).sum() / variance,
        "autocorrelation": (i * j * p).sum(),
        "cluster_tendency": ((i + j - 2 * mean) ** 2 * p).sum(),
        "cluster_shade": ((i + j - 2 * mean) ** 3 * p).sum(),
        "cluster_prominence": ((i + j - 2 * mean) ** 4 * p).sum(),
        "information_correlation_1": 0
        if is_constant
        else (compute_entropy(p) - hxy1) / compute_entropy(marginal),
        "information_correlation_2": max(
            1 - np.exp(2 * (compute_entropy(p) - compute_entropy(product))), 0
        )
        ** 0.5,
    }


def compute_glrlm(binned, mask, levels):
    level_by_position, by_direction = (
        {tuple(position): binned[tuple(position)] for position in np.argwhere(mask)},
        [],
    )
    for down, right in DIRECTIONS if level_by_position else []:
        runs = np.zeros((levels, max(mask.shape)))
        for (y, x), level in level_by_position.items():
            if level_by_position.get((y - down, x - right)) != level:
                length = 1
                while level_by_position.get((y + length * down, x + length * right)) == level:
                    length += 1
                runs[level, length - 1] += 1
        by_direction.append(
            compute_run_length_features(runs / runs.sum(), runs.sum(), len(level_by_position))
        )
    return average_features(by_direction) if by_direction else None


def compute_run_length_features(p, run_count, pixel_count):
    i, j = np.indices(p.shape) + 1.0
    level_uniformity, length_uniformity = (p.sum(axis=1) ** 2).sum(), (p.sum(axis=0) ** 2).sum()
    return {
        "short_runs_emphasis": (p / j**2).sum(),
        "long_runs_emphasis": (p * j**2).sum(),
        "low_grey_level_run_emphasis": (p / i**2).sum(),
        "high_grey_level_run_emphasis": (p * i**2).sum(),
        "short_run_low_grey_level_emphasis": (p / (i * j) ** 2).sum(),
        "short_run_high_grey_level_emphasis": (p * (i / j) ** 2).sum(),
        "long_run_low_grey_level_emphasis": (p * (j / i) ** 2).sum(),
        "long_run_high_grey_level_emphasis": (p * (i * j) ** 2).sum(),
        "grey_level_non_uniformity": level_uniformity * run_count,
        "normalised_grey_level_non_uniformity": level_uniformity,
        "run_length_non_uniformity": length_uniformity * run_count,
        "normalised_run_length_non_uniformity": length_uniformity,
        "run_percentage": run_count / pixel_count,
        "grey_level_variance": (p * (i - (p * i).sum()) ** 2).sum(),
        "run_length_variance": (p * (j - (p * j).sum()) ** 2).sum(),
        "run_entropy": compute_entropy(p),
    }
