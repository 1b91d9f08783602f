"""Mapping a table's classes to a model's classes."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mammotex.data.labels import Classes, get_bi_rads_ranks, normalize_label
from mammotex.data.tables import normalize_column_name
from mammotex.errors import DataError

_BI_RADS_CATEGORY_COUNT = 4
# BI-RADS calls the categories C and D dense.
_BINARY_CLASS_RANKS = {"nondense": {0, 1}, "dense": {2, 3}}


class LabelMapping(NamedTuple):
    """The classes on which predictions are scored.

    Attributes
    ----------
    classes
        The model's classes, unless the table's are coarser.
    index_by_label, model_class_indices
        The index in `classes` of each class of the table, and of each class of the model.
    """

    classes: list[str]
    index_by_label: dict[str, int]
    model_class_indices: list[int]

    @property
    def merging(self) -> np.ndarray | None:
        """The (model classes, scored classes) matrix that sums probabilities, if any are merged."""
        if len(self.classes) == len(self.model_class_indices):
            return None
        return np.eye(len(self.classes))[self.model_class_indices]


def map_labels(table_classes: Classes, model_classes: Sequence[str]) -> LabelMapping:
    """Match `table_classes` to `model_classes` by BI-RADS category, or else name, or else order."""
    members = table_classes.specified or {name: [name] for name in table_classes.names}
    table_ranks = _get_class_ranks(members)
    model_ranks = _get_class_ranks({name: [name] for name in model_classes})
    if table_ranks and model_ranks:
        return _map_by_rank(table_ranks, model_ranks)
    identity = list(range(len(model_classes)))
    indices = {normalize_label(name): index for index, name in enumerate(model_classes)}
    if all(normalize_label(name) in indices for name in members):
        label_indices = {name: indices[normalize_label(name)] for name in members}
        return LabelMapping(list(model_classes), label_indices, identity)
    # Three of the four BI-RADS categories do not form a three-class scale.
    is_complete = (
        not table_ranks or len(set().union(*table_ranks.values())) == _BI_RADS_CATEGORY_COUNT
    )
    can_match_by_order = table_classes.specified or (table_classes.is_ordered and is_complete)
    if len(members) == len(model_classes) and can_match_by_order:
        label_indices = dict(zip(members, identity, strict=True))
        return LabelMapping(list(model_classes), label_indices, identity)
    raise _make_mismatch_error(list(members), model_classes)


def _get_class_ranks(members: dict[str, list[str]]) -> dict[str, set[int]]:
    """Return the BI-RADS ranks of each class, or an empty dict if any is on another scale."""
    ranks = {name: get_bi_rads_ranks(labels) for name, labels in members.items()}
    if all(ranks.values()):
        return ranks
    if {normalize_column_name(name) for name in members} == _BINARY_CLASS_RANKS.keys():
        return {name: _BINARY_CLASS_RANKS[normalize_column_name(name)] for name in members}
    return {}


def _map_by_rank(
    table_ranks: dict[str, set[int]], model_ranks: dict[str, set[int]]
) -> LabelMapping:
    """Map each table class to the one model class that it overlaps, or merge those it contains."""
    model_indices = {name: index for index, name in enumerate(model_ranks)}
    class_names, label_indices = dict(enumerate(model_ranks)), {}
    for label, ranks in table_ranks.items():
        overlapping = [name for name in model_ranks if model_ranks[name] & ranks]
        contains_all = all(model_ranks[name] <= ranks for name in overlapping)
        if not overlapping or (len(overlapping) > 1 and not contains_all):
            raise _make_mismatch_error(list(table_ranks), list(model_ranks))
        label_indices[label] = model_indices[overlapping[0]]
        if len(overlapping) > 1:
            model_indices |= dict.fromkeys(overlapping, label_indices[label])
    used_indices = sorted(set(model_indices.values()))
    if len(used_indices) < len(model_ranks):  # a merged scale uses the table's class names
        counts = Counter(label_indices.values())
        class_names |= {i: label for label, i in label_indices.items() if counts[i] == 1}
    return LabelMapping(
        [class_names[index] for index in used_indices],
        {label: used_indices.index(index) for label, index in label_indices.items()},
        [used_indices.index(index) for index in model_indices.values()],
    )


def _make_mismatch_error(labels: Sequence[str], model_classes: Sequence[str]) -> DataError:
    return DataError(
        f"The labels {', '.join(labels[:8])} do not match the model's classes, "
        f"{', '.join(model_classes)}. List {len(model_classes)} classes from fatty to dense with "
        "--classes, joining the labels of one class with +; or train a model on these labels."
    )
