"""Normalizing density labels, and grouping them into ordered classes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mammotex.data.cells import BLANKS
from mammotex.data.records import ImageRecord
from mammotex.errors import DataError, UsageError

_BI_RADS_SCALES = [("A", "B", "C", "D"), ("1", "2", "3", "4"), ("I", "II", "III", "IV")]
_BI_RADS_RANKS = {label: rank for scale in _BI_RADS_SCALES for rank, label in enumerate(scale)}
_OTHER_SCALES = [
    ("F", "G", "D"),
    ("FATTY", "GLANDULAR", "DENSE"),
    ("FATTY", "FATTY-GLANDULAR", "DENSE-GLANDULAR"),
    ("FATTY", "SCATTERED", "HETEROGENEOUS", "DENSE"),
    ("LOW", "MEDIUM", "HIGH"),
    ("NON-DENSE", "DENSE"),
    ("NONDENSE", "DENSE"),
]
# If a known scale covers this fraction of the labels, the rest are typos rather than classes.
_MIN_KNOWN_FRACTION = 0.9
_IGNORE_HINT = "If it is not a density, pass it to --ignore-labels."


class Classes(NamedTuple):
    """The classes of a table.

    Attributes
    ----------
    names
        The classes that occur.
    is_ordered
        False if the names do not determine an order of density.
    specified
        The normalized labels of each class in `--classes`, whether or not it occurs.
    """

    names: list[str]
    is_ordered: bool
    specified: dict[str, list[str]]


def normalize_label(label: str) -> str:
    """Return `label` in upper case, without a prefix such as DENSITY or ACR, or a decimal zero."""
    text = re.sub(
        r"^((BREAST|DENSITY|ACR|BI-?RADS|CATEGORY|TYPE)[\s_:-]*)+(?=\w)", "", label.strip().upper()
    )
    return re.sub(r"^0*(\d+)([.,]0*)?$", r"\1", text)


def get_bi_rads_ranks(labels: Iterable[str]) -> set[int]:
    """Return the BI-RADS categories, from 0 to 3, that `labels` such as B, 2 or A+B cover.

    The set is empty if any label is on another scale.
    """
    parts = [normalize_label(part) for label in labels for part in label.split("+")]
    is_bi_rads = all(part in _BI_RADS_RANKS for part in parts)
    return {_BI_RADS_RANKS[part] for part in parts} if is_bi_rads else set()


def _make_label_error(record: ImageRecord, explanation: str) -> DataError:
    return DataError(f"{record.origin} has the label '{record.label}', {explanation}")


def _parse_entries(option: object) -> list[str]:
    """Parse comma-separated text, or a list in which a nested list merges its labels."""
    if option is None:
        return []
    entries = (
        str(option).split(",")
        if isinstance(option, str) or not isinstance(option, Iterable)
        else option
    )
    return [
        "+".join(map(str, entry)) if isinstance(entry, list | tuple) else str(entry).strip()
        for entry in entries
    ]


def assign_classes(
    records: list[ImageRecord],
    specified: Sequence[str] | None,
    ignored: Sequence[str] | None = None,
) -> tuple[list[ImageRecord], Classes]:
    """Return `records` with each label replaced by its class name, and the classes.

    `specified` is the value of `--classes`. A label in `ignored` becomes empty.
    """
    normalized = {label: normalize_label(label) for label in {record.label for record in records}}
    blanks = {normalize_label(label) for label in [*BLANKS, *_parse_entries(ignored)]}
    counts = Counter(normalized[r.label] for r in records if normalized[r.label] not in blanks)
    first_records = {normalized[record.label]: record for record in reversed(records)}
    members = _parse_class_members(_parse_entries(specified), set(counts))
    if members:
        class_names = {label: _find_class(first_records[label], members) for label in counts}
        is_ordered = True
    else:
        class_names, is_ordered = _infer_classes(counts, first_records)
    relabelled = [
        r.with_label(class_names.get(label, "") if (label := normalized[r.label]) in counts else "")
        for r in records
    ]
    _check_conflicts(relabelled)
    used_names = {record.label for record in relabelled}
    order = dict.fromkeys(members or class_names.values())
    return relabelled, Classes([name for name in order if name in used_names], is_ordered, members)


def _parse_class_members(entries: list[str], table_labels: set[str]) -> dict[str, list[str]]:
    """Return the normalized labels of each class, from `entries` such as `A`, `A+B` or `low=A+B`.

    An entry that is in `table_labels`, such as `3+`, is taken literally.
    """
    members = {}
    for entry in entries:
        if normalize_label(entry) in table_labels:
            members[entry] = [normalize_label(entry)]
        else:
            name, _, merged = entry.rpartition("=")
            members[name.strip() or merged] = [
                normalize_label(label) for label in merged.split("+")
            ]
    listed = [label for labels in members.values() for label in labels]
    if len(members) < len(entries) or len(set(listed)) < len(listed) or "" in listed:
        raise UsageError(
            f"--classes must list each class and label once, as in A+B,C+D, "
            f"not {','.join(entries)}."
        )
    return members


def _find_class(record: ImageRecord, members: dict[str, list[str]]) -> str:
    """Return the class of `record`, by its label, or else class name, or else BI-RADS category."""
    label, ranks = normalize_label(record.label), get_bi_rads_ranks([record.label])
    matches = [name for name, labels in members.items() if label in labels]
    matches += [name for name in members if normalize_label(name) == label]
    if ranks and all(map(get_bi_rads_ranks, members.values())):
        matches += [name for name, labels in members.items() if ranks <= get_bi_rads_ranks(labels)]
    if not matches:
        explanation = "which --classes does not list. Correct the label or the option."
        raise _make_label_error(record, f"{explanation} {_IGNORE_HINT}")
    return matches[0]


def _check_conflicts(records: list[ImageRecord]) -> None:
    """Raise `DataError` if two records with the same image and mask have different labels."""
    seen: dict[object, ImageRecord] = {}
    for record in (record for record in records if record.label and not record.error):
        first = seen.setdefault((record.path, record.mask), record)
        if first.label != record.label:
            explanation = f"but {first.origin} labels the same image '{first.label}'."
            raise _make_label_error(record, f"{explanation} Correct one of them.")


def _infer_classes(
    counts: Counter[str], first_records: dict[str, ImageRecord]
) -> tuple[dict[str, str], bool]:
    """Return the class name of each normalized label, in order, and whether the order is known.

    A label that is omitted from the result is treated as blank.
    """

    def count_covered(scale: Iterable[str]) -> int:
        return sum(counts[label] for label in scale)

    def get_original_spellings(labels: Iterable[str]) -> dict[str, str]:
        return {
            label: first_records[label].label
            if len(label) > 1 and label in first_records
            else label
            for label in labels
        }

    dominant_scale = max(_BI_RADS_SCALES, key=count_covered)
    ranked_labels = sorted(_BI_RADS_RANKS.items(), key=lambda pair: pair[1])
    bi_rads_names = {label: dominant_scale[rank] for label, rank in ranked_labels}
    names = max([bi_rads_names, *map(get_original_spellings, _OTHER_SCALES)], key=count_covered)
    unknown = [label for label in counts if label not in names]
    if not unknown or (unknown == ["0"] and counts["4"]):  # CBIS-DDSM has 0 for "not assessed"
        return names, True
    is_known_scale = count_covered(names) >= _MIN_KNOWN_FRACTION * counts.total()
    if all(label.isdecimal() for label in counts) and (not is_known_scale or unknown == ["0"]):
        return {label: label for label in sorted(counts, key=int)}, True
    if is_known_scale:
        scale = ", ".join(dict.fromkeys(names.values()))
        explanation = f"which is not one of {scale}. Correct it, or pass --classes. {_IGNORE_HINT}"
        raise _make_label_error(first_records[unknown[0]], explanation)
    if get_bi_rads_ranks(counts):  # merged classes, as result tables store them
        ordered = sorted(counts, key=lambda label: min(get_bi_rads_ranks([label])))
        return get_original_spellings(ordered), True
    return {label: first_records[label].label for label in sorted(counts)}, False
