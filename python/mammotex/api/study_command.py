"""What `evaluate`, `compare` and `validate` share: their set-up and their outputs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal

from mammotex.batch.provenance import RunDirectory
from mammotex.batch.runner import reprocess_images
from mammotex.batch.tables import Result
from mammotex.checks import check_choice
from mammotex.data.inputs import Inputs, collect_inputs
from mammotex.errors import UsageError
from mammotex.pipeline import Pipeline
from mammotex.plugins.registry import PluginEntry
from mammotex.recipes.schema import Recipe
from mammotex.storage.paths import PathLike
from mammotex.study.cohort import Cohort
from mammotex.study.results import Evaluation
from mammotex.study.scoring import Scorer, build_group_rows, build_input_rows, build_run_metadata
from mammotex.study.subgroups import resolve_group_column

type FigureFormat = Literal["svg", "pdf"]

_FIGURE_FORMATS = ("svg", "pdf")
_FILES = ("metrics.json", "predictions.csv", "inputs.csv", "groups.csv", "report.html")


class StudyCommand:
    """The constructor checks the shared arguments and collects the labelled `inputs`.

    `hold_out` and `group_column` are column names as the data spells them.
    """

    def __init__(
        self,
        name: str,
        data: Inputs,
        options: Mapping[str, Any],
        out: PathLike | None,
        figures: FigureFormat | None,
        by: str | None,
        hold_out: str | None = None,
    ) -> None:
        if figures is not None:
            check_choice("--figures", figures, _FIGURE_FORMATS)
            if not out:
                raise UsageError("Figures are saved with the other results. Specify `out` too.")
        self.name, self.out, self.figures, self.by = name, out, figures, by
        self.inputs = collect_inputs(data, options, labelled=True)
        self.hold_out = resolve_group_column(self.inputs, hold_out)
        self.group_column = resolve_group_column(self.inputs, by) or self.hold_out

    def prepare_directory(self, *extra_files: str) -> RunDirectory | None:
        """Return the checked output directory, or None without `out`."""
        if not self.out:
            return None
        figure_files = [f"figures/{self.name}-*.{suffix}" for suffix in _FIGURE_FORMATS]
        return RunDirectory(
            self.out, self.name, [*_FILES, *extra_files, *figure_files], self.inputs
        )

    def build_evaluation(self, title: str, scorer: Scorer) -> Evaluation:
        result = Result(build_input_rows(scorer.cohort), self.inputs.notes)
        metrics = scorer.compute_all_scores(self.group_column)
        metrics |= build_run_metadata(scorer.cohort, result) | {"name": title}
        predictions, groups = scorer.build_prediction_rows(), build_group_rows(metrics)
        return Evaluation(result.images, result.notes, metrics, predictions, groups)

    def load_error_thumbnails(
        self, result: Evaluation, cohort: Cohort, pipeline: Pipeline
    ) -> dict[int, bytes]:
        """Return the worst errors' thumbnails by row. They come from the cache, if it is used."""
        if not self.inputs.options["cache"]:
            return {}
        rows = [error["row"] for error in result.metrics["worst_errors"]]
        inputs = replace(self.inputs, options=self.inputs.options | {"progress": False})
        images = [cohort.results[row - 1] for row in rows]
        pairs = zip(
            rows, reprocess_images(inputs, images, pipeline, with_thumbnails=True), strict=True
        )
        return {row: image.previews.thumbnail for row, image in pairs if image.previews.thumbnail}

    @contextmanager
    def write_outputs(
        self,
        directory: RunDirectory,
        result: Evaluation,
        cohort: Cohort,
        arguments: dict[str, Any],
        recipes: Sequence[Recipe],
        entries: Sequence[PluginEntry],
    ) -> Iterator[None]:
        """Write the common files and the run record, with those that the block writes."""
        with directory:
            directory.write_json("metrics.json", result.metrics)
            directory.write_table("predictions.csv", result.predictions)
            directory.write_table("inputs.csv", result.images)
            if result.groups:
                directory.write_table("groups.csv", result.groups)
            yield
            arguments = arguments | {"by": self.by, "figures": self.figures}
            directory.write_record(arguments, cohort.results, recipes, entries)
