"""What `predict` and `segment` share: their tables and their report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module

from mammotex.batch.aggregation import Aggregator
from mammotex.batch.provenance import RunDirectory
from mammotex.batch.results import ImageResult
from mammotex.batch.tables import Result, Row, align_columns, build_class_columns, build_image_row
from mammotex.model.model import Model
from mammotex.report.gallery import Gallery

TABLE_FILES = ("images.csv", "exams.csv", "women.csv")


@dataclass(repr=False)
class Segmentation(Result):
    """The result of `segment`.

    Attributes
    ----------
    images, exams, women
        The rows of `images.csv`, `exams.csv` and `women.csv`, as dicts.
    """

    exams: list[Row] = field(default_factory=list)
    women: list[Row] = field(default_factory=list)


@dataclass(repr=False)
class Prediction(Segmentation):
    """The result of `predict`: classes and measurements, in `images`, `exams` and `women`."""


def preload_report() -> None:
    """Import the report's modules, which would take 5% of a one-image command if done last."""
    import_module("mammotex.report.batch")


class BatchTables:
    """The tables and the report for a batch's `results`. `segment` has no `model`."""

    def __init__(self, results: Sequence[ImageResult], model: Model | None = None) -> None:
        self.results, self.model = results, model
        self._aggregator = Aggregator(results, model.classes if model else [])

    def build_result[T: Segmentation](self, result_type: type[T], notes: list[str]) -> T:
        aggregator = self._aggregator
        rows = [
            build_image_row(n, r, **build_class_columns(aggregator.classes, r.probabilities))
            for n, r in enumerate(self.results, 1)
        ]
        if shared_count := sum(exam.has_shared_id for exam in aggregator.exams):
            notes.append(
                f"{shared_count} images share ids that cannot be those of one patient's exam, so "
                "each has its own row in exams.csv and women.csv. To pool them, supply a table "
                "with their true patient_id and exam_id."
            )
        exams, patients = aggregator.build_exam_rows(), aggregator.build_patient_rows()
        return result_type(align_columns(rows), notes, exams, patients)

    def write(
        self,
        directory: RunDirectory,
        result: Segmentation,
        gallery: Gallery,
        report_name: str,
        is_built_in: bool = False,
    ) -> None:
        from mammotex.report.batch import render_batch_report

        columns = self._aggregator.get_column_names()
        directory.write_table("images.csv", result.images)
        directory.write_table("exams.csv", result.exams, ["patient_id", "exam_id", *columns])
        directory.write_table("women.csv", result.women, ["patient_id", "n_exams", *columns])
        thumbnails = gallery.sort_thumbnails()
        page = render_batch_report(result, self.results, thumbnails, self.model, is_built_in)
        directory.write(report_name, page)
