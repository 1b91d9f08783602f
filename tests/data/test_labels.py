"""Ordering and merging labels, and mapping them to a model's classes."""

import re
from pathlib import Path

import pytest

from mammotex.data.label_mapping import map_labels
from mammotex.data.labels import assign_classes
from mammotex.data.records import ImageRecord
from mammotex.errors import DataError, UsageError


def assign_label_classes(labels, specified=None, ignored=None):
    """Return the class of each of the comma-separated `labels`, joined, and the `Classes`."""
    records = [
        ImageRecord(Path(f"{index}.png"), label=label, origin=f"row {index}")
        for index, label in enumerate(labels.split(","))
    ]
    relabelled, classes = assign_classes(records, specified, ignored)
    return ",".join(record.label for record in relabelled), classes


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("d,A,c,B", "A,B,C,D"),
        ("4.0,2.0,1,3", "1,2,3,4"),
        ("IV,iii,II,I", "I,II,III,IV"),
        ("DENSITY C,DENSITY A,ACR b", "A,B,C"),
        ("D,F,G", "F,G,D"),
        ("A,B,B,2,C", "A,B,C"),
        ("B,,n/a,A", "A,B"),
        ("C+D,A,B", "A,B,C+D"),
        ("dense,non-dense", "non-dense,dense"),
    ],
)
def test_assign_classes_orders_known_scales(labels, expected):
    assert assign_label_classes(labels)[1][:2] == (expected.split(","), True)


def test_unknown_scale_is_unordered_unless_classes_are_specified():
    assert not assign_label_classes("x,y,z")[1].is_ordered
    assert assign_label_classes("x,y,z", ["z", "x", "y"])[1][:2] == (["z", "x", "y"], True)


def test_label_outside_scale_raises_unless_ignored():
    with pytest.raises(DataError, match=r"row 20.*'5'.*--ignore-labels"):
        assign_label_classes("1,2,3,4," * 5 + "5")
    assert assign_label_classes("1,5.0,2", ignored=5)[0] == "1,,2"


@pytest.mark.parametrize(
    ("labels", "specified", "expected"),
    [
        ("A,D,b,C", ["A+B", "C+D"], "A+B,C+D,A+B,C+D"),
        ("1,4,2,3", "low=A+B, high=C+D", "low,high,low,high"),
        ("F,G,D,soft", "soft=F+G,D", "soft,soft,D,soft"),
        ("1,2,3", [[1, 2], 3], "1+2,1+2,3"),
        ("3+,<=2", "<=2,3+", "3+,<=2"),
    ],
)
def test_assign_classes_merges_specified_labels(labels, specified, expected):
    assert assign_label_classes(labels, specified)[0] == expected


def test_assign_classes_rejects_label_in_two_classes():
    with pytest.raises(UsageError, match=r"--classes.*A\+B,B\+C"):
        assign_label_classes("A,B,C", "A+B,B+C")


def build_label_mapping(labels, specified, model):
    return map_labels(assign_label_classes(labels, specified)[1], model.split(","))


@pytest.mark.parametrize(
    ("labels", "specified", "model", "expected_classes", "label_indices", "model_indices"),
    [
        ("2,4", None, "A,B,C,D", "A,B,C,D", [1, 3], [0, 1, 2, 3]),
        ("D", None, "1,2,3,4", "1,2,3,4", [3], [0, 1, 2, 3]),
        ("0,1,2,3", None, "1,2,3,4", "1,2,3,4", [0, 1, 2, 3], [0, 1, 2, 3]),
        ("1,3", "0,1,2,3", "A,B,C,D", "A,B,C,D", [0, 1, 2, 3], [0, 1, 2, 3]),
        ("G,D", None, "F,G,D", "F,G,D", [1, 2], [0, 1, 2]),
        ("1,2,3,4", None, "A+B,C+D", "A+B,C+D", [0, 0, 1, 1], [0, 1]),
        ("1,4", "low=1+2,high=3+4", "A,B,C,D", "low,high", [0, 1], [0, 0, 1, 1]),
        ("A,C", "low=A+B,high=C", "A,B,C", "low,high", [0, 1], [0, 0, 1]),
        ("A,C", "low=A+B,high=C+D", "low,high", "low,high", [0, 1], [0, 1]),
        ("A,C", "A+B,C+D", "A+B,C+D", "A+B,C+D", [0, 1], [0, 1]),
        ("dense,non-dense", None, "A,B,C,D", "non-dense,dense", [0, 1], [0, 0, 1, 1]),
        ("A,B,C,D", "A,B,C+D", "F,G,D", "F,G,D", [0, 1, 2], [0, 1, 2]),
    ],
)
def test_map_labels_returns_class_indices(
    labels, specified, model, expected_classes, label_indices, model_indices
):
    actual = build_label_mapping(labels, specified, model)
    assert ",".join(actual.classes) == expected_classes
    assert list(actual.index_by_label.values()) == label_indices
    assert actual.model_class_indices == model_indices


def test_merging_matrix_sums_model_probabilities():
    assert ([1, 2, 3, 4] @ build_label_mapping("A,D", "A+B,C+D", "1,2,3,4").merging).tolist() == [
        3,
        7,
    ]
    assert build_label_mapping("A,D", None, "1,2,3,4").merging is None


@pytest.mark.parametrize(
    ("labels", "model"),
    [("F,G,D", "A,B,C,D"), ("A,B,C", "F,G,D"), ("A,D", "A,B,C"), ("A,B+C,D", "A+B,C+D")],
)
def test_map_labels_rejects_incompatible_scales(labels, model):
    with pytest.raises(DataError, match=re.escape(model.replace(",", ", "))):
        build_label_mapping(labels, None, model)
