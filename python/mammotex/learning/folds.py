"""Stratified folds that never split a group."""

import numpy as np

type Split = tuple[np.ndarray, np.ndarray]


def assign_stratified_group_folds(
    y: np.ndarray, groups: np.ndarray, n_folds: int, seed: int | list[int]
) -> np.ndarray:
    """Return each row's fold index.

    Groups are shuffled, sorted by their rarest class and assigned round-robin. A class with at
    least `n_folds` groups is therefore in every fold, which scikit-learn's `StratifiedGroupKFold`
    does not guarantee.
    """
    group_indices = np.unique(groups, return_inverse=True)[1]
    frequency_ranks = np.argsort(np.argsort(np.bincount(y), kind="stable"))
    strata = np.full(group_indices.max() + 1, len(frequency_ranks))
    np.minimum.at(strata, group_indices, frequency_ranks[y])
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    order = shuffled[np.argsort(strata[shuffled], kind="stable")]
    group_folds = np.empty(len(strata), int)
    group_folds[order] = np.arange(len(strata)) % n_folds
    return group_folds[group_indices]


def make_splits(folds: np.ndarray) -> list[Split]:
    """Return the training and test row indices of each fold, from each row's fold index."""
    return [(np.flatnonzero(folds != f), np.flatnonzero(folds == f)) for f in np.unique(folds)]


def shuffle_labels_between_groups(y: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Permute the groups' first labels, and return the new label of each row's group."""
    _, first_rows, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    return np.random.default_rng([seed, 1]).permutation(y[first_rows])[group_indices]
