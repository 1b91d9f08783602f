"""Which images belong together. There are two policies, because the two errors differ in cost.

- Tables pool only what is certainly one patient (`group_exams`, `group_exams_by_patient`).
  Anonymisers repeat and blank ids, so images that share ids but cannot be one exam stay separate.
- Splits join whatever may be one patient (`assign_patient_indices`), so that none is on both sides.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from mammotex.data.records import ImageRecord
from mammotex.imaging.fingerprint import find_near_duplicate_pairs
from mammotex.io.loading import IMAGE_SUFFIXES

# Large breasts are imaged in tiles, and poor views are retaken, so a real exam can have a dozen
# images and several of one view. The standard views of four patients make sixteen.
MAX_EXAM_IMAGES, MAX_IMAGES_PER_VIEW = 15, 8
# Tiles and retakes do not repeat every view more often than this.
MAX_REPEATS_OF_ALL_VIEWS = 4
# More than one mammogram a year for an adult's lifetime.
MAX_EXAMS = 60
STANDARD_VIEW_COUNT = 4
_PLACEHOLDER_ID = re.compile(
    r"(anon(ym(ous|e|i[sz]ed)?)?|unknown|removed|redacted|deidentified|none|null|no|na|xxx+)?"
    r"(patient)?(id)?"
)
_SIDE_OR_VIEW = re.compile(r"(left|right|lt|rt|l|r)?(cc|mlo)?")
_ID_SUFFIX = re.compile("(" + "|".join(map(re.escape, IMAGE_SUFFIXES)) + r"|(?<=\d)[.,]0+)$")


class ImageIdentity(NamedTuple):
    """What identifies one processed image. `visit` is the header's study date and patient age."""

    record: ImageRecord
    instance_id: str = ""
    visit: str = ""
    pixel_digest: str = ""
    fingerprint: bytes = b""
    is_measured: bool = False


class ImageGroup(NamedTuple):
    """The indices of an exam's or a patient's images, and whether other groups share its ids."""

    indices: list[int]
    has_shared_id: bool = False


def group_exams(images: Sequence[ImageIdentity]) -> list[ImageGroup]:
    """Return the exams in order. Without an exam id, a patient's images are one exam.

    A measured image with neither id is an exam by itself.
    """
    exams = []
    indices_by_ids = defaultdict(list)
    for index, image in enumerate(images):
        if image.record.patient_id or image.record.exam_id:
            indices_by_ids[image.record.patient_id, image.record.exam_id].append(index)
        elif image.is_measured:
            exams.append(ImageGroup([index]))
    for indices in indices_by_ids.values():
        if _can_be_one_exam([images[index] for index in indices]):
            exams.append(ImageGroup(indices))
        else:
            exams += [ImageGroup([index], has_shared_id=True) for index in indices]
    return sorted(exams)


def group_exams_by_patient(
    images: Sequence[ImageIdentity], exams: Sequence[ImageGroup]
) -> list[list[ImageGroup]]:
    """Return each patient's exams in order. An id that is not one patient's joins none."""
    patients = []
    exams_by_id = defaultdict(list)
    for exam in exams:
        exams_by_id[images[exam.indices[0]].record.patient_id].append(exam)
    for patient_id, patient_exams in exams_by_id.items():
        if (
            _is_placeholder_id(patient_id)
            or len(patient_exams) > MAX_EXAMS
            or any(exam.has_shared_id for exam in patient_exams)
        ):
            is_shared = bool(patient_id) and len(patient_exams) > 1
            patients += [
                [ImageGroup(e.indices, e.has_shared_id or is_shared)] for e in patient_exams
            ]
        else:
            patients.append(patient_exams)
    return sorted(patients)


def _is_placeholder_id(patient_id: str) -> bool:
    """Whether an id is blank, or is a value that anonymisers substitute for one."""
    return bool(_PLACEHOLDER_ID.fullmatch(re.sub(r"[\W_]", "", patient_id.casefold())))


def _can_be_one_exam(candidates: Sequence[ImageIdentity]) -> bool:
    # An image with two masks has two results, and counts once.
    images = list({image.pixel_digest: image for image in candidates if image.is_measured}.values())
    if len(images) < 2:
        return True
    max_repeats = _get_max_view_repeats(images)
    views = Counter((image.record.laterality, image.record.view) for image in images)
    counts = [count for (side, view), count in views.items() if side and view] or [1]
    return (
        len(images) <= min(MAX_EXAM_IMAGES, STANDARD_VIEW_COUNT * max_repeats)
        and max(counts) <= max_repeats
        and min(counts) <= MAX_REPEATS_OF_ALL_VIEWS
    )


def _get_max_view_repeats(images: Sequence[ImageIdentity]) -> int:
    """Return how many images of one view an exam may have. Less reliable ids allow fewer."""
    record = images[0].record
    instance_ids = [image.instance_id for image in images if image.instance_id]
    has_overwritten_ids = len(set(instance_ids)) < len(instance_ids)
    spans_visits = not record.origin and len({image.visit for image in images} - {""}) > 1
    if has_overwritten_ids or spans_visits:
        return 1
    is_table_of_exams = record.origin and not record.patient_id
    if _is_placeholder_id(record.patient_id) and not is_table_of_exams:
        return 2 if record.exam_id else 1
    return MAX_IMAGES_PER_VIEW


def normalize_patient_id(patient_id: str) -> tuple[str, ...]:
    """Return an id's words and numbers, without what can vary between one patient's rows.

    That is case, punctuation, leading zeros, a decimal zero, a file suffix, and a side or view.
    """
    text = _ID_SUFFIX.sub("", normalize("NFKC", patient_id).casefold())
    tokens = [token.lstrip("0") or "0" for token in re.findall(r"\d+|[^\W\d_]+", text)]
    identifying = [token for token in tokens if not _SIDE_OR_VIEW.fullmatch(token)]
    return tuple(identifying or tokens or [text])


def assign_patient_indices(images: Sequence[ImageIdentity]) -> np.ndarray:
    """Return the index of each image's patient, from 0 in order of appearance.

    A patient is a connected component of the graph whose edges join images with equal normalized
    ids, and images that are copies of each other.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    patient_ids = (image.record.patient_id for image in images)
    indices = [index for index, image in enumerate(images) if image.fingerprint]
    copy_pairs = find_near_duplicate_pairs([images[index].fingerprint for index in indices])
    edges = [
        *_link_equal_keys(value and normalize_patient_id(value) for value in patient_ids),
        *_link_equal_keys(image.pixel_digest for image in images),
        *((indices[first], indices[second]) for first, second in copy_pairs),
    ]
    endpoints = tuple(np.array(edges, int).reshape(-1, 2).T)
    graph = coo_array((np.ones(len(edges)), endpoints), shape=(len(images), len(images)))
    return connected_components(graph, directed=False)[1]


def _link_equal_keys(keys: Iterable[Hashable]) -> list[tuple[int, int]]:
    """Return an edge from each index to the first one with the same non-empty key."""
    first_indices: dict[Hashable, int] = {}
    return [(first_indices.setdefault(key, index), index) for index, key in enumerate(keys) if key]
