"""Assigning a cohort's images to folds."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from mammotex.checks import check_number
from mammotex.data.inputs import InputSet
from mammotex.errors import DataError, UsageError, suggest_choice
from mammotex.learning.cross_validation import get_training_rows
from mammotex.learning.folds import assign_stratified_group_folds
from mammotex.study.cohort import Cohort
from mammotex.study.split_names import (
    BY_IMAGE,
    BY_PATIENT,
    LEAVE_IMAGE_OUT,
    LEAVE_PATIENT_OUT,
    SPLITS,
)
from mammotex.study.subgroups import Subgroups

MAX_FOLDS, MAX_REPEATS, MAX_SEED = 10_000, 1000, 2**31
# A class needs two patients in every training fold: one for each side of an inner fold.
MIN_TRAINING_PATIENTS = 2
# A class with this many patients is in enough test folds, however many folds there are.
SUFFICIENT_PATIENTS = 5

IMAGE_SPLIT_NOTE = (
    "Optimistic: the split is by image, so a patient's other images are in the training set."
)
SHUFFLED_NOTE = "Control: labels were shuffled between patients, so the scores should be at chance."


def check_seed(seed: int) -> None:
    check_number("--seed", seed, 0, MAX_SEED, integer=True)


@dataclass(frozen=True)
class SplitDesign:
    """The outer folds. With `hold_out`, each value of that column is a fold."""

    folds: int = 10
    repeats: int = 1
    seed: int = 0
    split: str = BY_PATIENT
    shuffle_labels: bool = False
    hold_out: str | None = None

    def __post_init__(self) -> None:
        if self.split not in SPLITS:
            raise UsageError(f"Unknown split '{self.split}'. {suggest_choice(self.split, SPLITS)}")
        if self.hold_out and self.split != BY_PATIENT:
            raise UsageError("--hold-out determines the folds. Leave out --split.")
        check_number("--folds", self.folds, 2, MAX_FOLDS, integer=True)
        check_number("--repeats", self.repeats, 1, MAX_REPEATS, integer=True)
        check_seed(self.seed)

    @property
    def is_by_image(self) -> bool:
        return self.split in (BY_IMAGE, LEAVE_IMAGE_OUT)

    @property
    def leaves_one_out(self) -> bool:
        return self.split in (LEAVE_PATIENT_OUT, LEAVE_IMAGE_OUT)

    @property
    def min_patients_to_fit(self) -> int:
        """The patients that each class needs for every training fold to contain enough."""
        return 2 * MIN_TRAINING_PATIENTS if self.folds == 2 else MIN_TRAINING_PATIENTS + 1

    @property
    def min_patients_to_score(self) -> int:
        """The patients that each class needs for its scores to be informative too."""
        if self.leaves_one_out or self.hold_out:
            return MIN_TRAINING_PATIENTS + 1
        return max(self.min_patients_to_fit, min(self.folds, SUFFICIENT_PATIENTS))

    def compute_max_images(self, max_rows: int, inputs: InputSet) -> int:
        """Return the largest cohort size at which a training fold can have at most `max_rows`."""
        if self.hold_out:
            values = (record.extras.get(self.hold_out) for record in inputs.records if record.label)
            return max_rows + min(Counter(values).values(), default=0)
        return max_rows + 1 if self.leaves_one_out else max_rows * self.folds // (self.folds - 1)

    @property
    def title(self) -> str:
        if self.hold_out:
            return f"holding out each {self.hold_out}"
        return self.split if self.leaves_one_out else f"by {self.split}"

    @property
    def notes(self) -> list[str]:
        applies = {IMAGE_SPLIT_NOTE: self.is_by_image, SHUFFLED_NOTE: self.shuffle_labels}
        return [note for note in applies if applies[note]]

    def assign_folds(self, cohort: Cohort) -> np.ndarray:
        """Return each image's fold, of shape (repeats, images)."""
        if self.hold_out:
            subgroups = Subgroups.from_column(cohort, self.hold_out)
            _check_hold_out(cohort, subgroups)
            return np.tile(subgroups.indices, (self.repeats, 1))
        groups = np.arange(len(cohort.y)) if self.is_by_image else cohort.patients
        group_count = len(set(groups))
        fold_count = group_count if self.leaves_one_out else self.folds
        if fold_count > group_count:
            unit = "images" if self.is_by_image else "patients"
            raise DataError(
                f"--folds is {fold_count}, but there are {group_count} {unit}. Lower it."
            )
        seeds = ([self.seed, 0, repeat] for repeat in range(self.repeats))
        return np.array(
            [assign_stratified_group_folds(cohort.y, groups, fold_count, s) for s in seeds]
        )


def _check_hold_out(cohort: Cohort, subgroups: Subgroups) -> None:
    """Raise `DataError` unless holding out each subgroup leaves enough patients to train on."""
    if len(subgroups.names) < 2:
        raise DataError(f"--hold-out needs two values of '{subgroups.column}', and there is one.")
    for index, name in enumerate(subgroups.names):
        rows = get_training_rows(subgroups.indices == index, cohort.patients)
        for label, count in zip(cohort.classes, cohort.count_patients(rows), strict=True):
            if count < MIN_TRAINING_PATIENTS:
                raise DataError(
                    f"Without the patients whose {subgroups.column} is '{name}', class '{label}' "
                    f"has {count} to train on, and needs {MIN_TRAINING_PATIENTS}. Merge it with an "
                    "adjacent class by --classes, or use --by, which keeps the usual folds."
                )
