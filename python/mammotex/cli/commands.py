"""The commands. Each calls the Python function of the same name, and prints its result."""

import json
from typing import TYPE_CHECKING, Any

import click

import mammotex
from mammotex.cli import options
from mammotex.cli.main import main
from mammotex.cli.printing import print_images_with_status, print_summary_and_exit, print_text
from mammotex.options import BatchOptions, LabelOptions, ReadingOptions, RunningOptions

if TYPE_CHECKING:
    from mammotex import Evaluation, Model

_SCORES_DIRECTORY = "The directory for metrics.json, predictions.csv and report.html."
_add_batch_options = options.add_option_group(BatchOptions)
_add_label_options = options.add_option_group(LabelOptions)
_add_running_options = options.add_option_group(RunningOptions)


def _print_evaluation(result: Evaluation, out: str) -> None:
    print_summary_and_exit(result, *result.summary(), f"Results are in {out}.")


def _print_model(model: Model, out: str) -> None:
    """Skipped images are printed too, because no table lists them."""
    print_images_with_status(model.training, "skipped")
    last_line = f"Saved {out}, with the classes {', '.join(model.classes)}."
    print_summary_and_exit(model.training, *model.training.summary(), last_line)


@main.command("predict")
@options.add_inputs
@options.add_out("The directory for images.csv, exams.csv, women.csv and report.html.")
@options.add_model
@options.add_dense_tissue
@options.add_report_all
@_add_batch_options
def run_predict(**arguments: Any) -> None:
    """Classify and measure images, exams and patients."""
    print_summary_and_exit(mammotex.predict(**arguments), f"Results are in {arguments['out']}.")


@main.command("segment")
@options.add_inputs
@options.add_out("The directory for the tables, masks, overlays and report.html.")
@options.add_recipe
@options.add_report_all
@_add_batch_options
def run_segment(**arguments: Any) -> None:
    """Write masks and areas, without a class."""
    print_summary_and_exit(mammotex.segment(**arguments), f"Results are in {arguments['out']}.")


@main.command("extract")
@options.add_inputs
@options.add_out("A .csv or .parquet file.", "FILE")
@options.add_recipe
@click.option(
    "--windows", is_flag=True, help="Write a row for each window of the recipe's lattice."
)
@_add_batch_options
def run_extract(**arguments: Any) -> None:
    """Write features in named columns."""
    result = mammotex.extract(**arguments)
    last_line = f"Saved {len(result.names)} features a row in {arguments['out']}."
    print_summary_and_exit(result, last_line)


@main.command("inspect")
@click.argument("image")
@options.add_out("A .png, .pdf or .svg file.", "FILE")
@options.add_recipe
@click.option(
    "--model",
    metavar="FILE",
    help="Use this model's recipe, and show where in the breast its class comes from. "
    "'default' is the built-in model.",
)
@click.option("--mask", metavar="FILE", help="Use this mask instead of the segmenter's.")
@options.add_option_group(ReadingOptions)
def run_inspect(**arguments: Any) -> None:
    """Draw each step of a recipe for one image."""
    mammotex.inspect(**arguments)
    print_text(f"Saved {arguments['out']}.")


@main.command("evaluate")
@options.add_data
@options.add_out(_SCORES_DIRECTORY)
@options.add_recipe
@options.add_split_design
@options.add_scoring
@_add_label_options
def run_evaluate(**arguments: Any) -> None:
    """Score a recipe by nested cross-validation."""
    _print_evaluation(mammotex.evaluate(**arguments), arguments["out"])


@main.command("compare")
@options.add_data
@options.add_out("The directory for comparison.csv, tests.csv and report.html.")
@click.option("--recipe", "recipes", metavar="R", multiple=True, help="A recipe. Repeatable.")
@click.option("--vary", metavar="KEY=V1,V2", multiple=True, help="Try each value. Repeatable.")
@options.add_settings
@options.add_plugins
@options.add_split_design
@options.add_scoring
@_add_label_options
def run_compare(**arguments: Any) -> None:
    """Score several recipes on the same folds."""
    _print_evaluation(mammotex.compare(**arguments), arguments["out"])


@main.command("validate")
@options.add_data
@options.add_out(_SCORES_DIRECTORY)
@options.add_model
@options.add_dense_tissue
@options.add_seed
@options.add_scoring
@_add_label_options
def run_validate(**arguments: Any) -> None:
    """Score a trained model on labelled images."""
    _print_evaluation(mammotex.validate(**arguments), arguments["out"])


@main.command("train")
@options.add_data
@options.add_out("The model file.", "FILE")
@options.add_recipe
@click.option("--folds", default=5, show_default=True, help="Folds for its estimate; 0 for none.")
@options.add_seed
@_add_label_options
def run_train(**arguments: Any) -> None:
    """Fit a model on all labelled images."""
    _print_model(mammotex.train(**arguments), arguments["out"])


@main.command("adapt")
@options.add_data
@options.add_out("The adapted model's file.", "FILE")
@options.add_model
@options.add_seed
@_add_label_options
def run_adapt(**arguments: Any) -> None:
    """Move a model's class boundaries to a site's readers."""
    _print_model(mammotex.adapt(**arguments), arguments["out"])


@main.command("rerun")
@click.argument("folder", metavar="DIR")
@options.add_out("The directory for the repeated results.", "DIR2")
@options.add_plugins
@_add_running_options
def run_rerun(**arguments: Any) -> None:
    """Repeat the run that wrote DIR, and report any changes."""
    print_summary_and_exit(mammotex.rerun(**arguments), f"Results are in {arguments['out']}.")


@main.command("demo")
@options.add_out("The directory for the phantoms and all results.")
@options.add_recipe
@_add_running_options
def run_demo(**arguments: Any) -> None:
    """Evaluate, train and predict on generated phantoms."""
    last_line = f"Open report.html and predict.html in {arguments['out']}. The data are synthetic."
    print_summary_and_exit(mammotex.demo(**arguments), last_line)


@main.command("plugins")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@options.add_plugins
def print_plugins(as_json: bool = False) -> None:
    """List what is installed for each hook."""
    from mammotex.plugins.registry import get_registry

    rows_by_hook = mammotex.list_plugins()
    if as_json:
        print_text(json.dumps(rows_by_hook, indent=2))
    else:
        for hook, rows in rows_by_hook.items():
            print_text(hook)
            for row in rows:
                line = "  {name}({parameters})  [{plugin}]\n      {summary}"
                print_text(line.format(**row).rstrip())
    for message in get_registry().get_errors():
        print_text(f"Error: {message}", err=True)


@main.command("recipes")
@click.argument("name", required=False)
@options.add_settings
@options.add_plugins
def print_recipes(name: str | None = None, settings: tuple[str, ...] = ()) -> None:
    """List the built-in recipes, or check one and print it as TOML."""
    from mammotex.recipes.loading import format_recipe

    if name:
        mammotex.load_recipe(name, settings)
        print_text(format_recipe(name, settings).rstrip())
        return
    listing = mammotex.list_recipes()
    for title, recipe in listing["recipes"].items():
        print_text(f"{title:16} {recipe['description']}")
        if recipe["variants"]:
            print_text(f"{'':16} variants, as {title}:NAME: {', '.join(recipe['variants'])}")
    ring_sets = ", ".join(listing["rings"])
    print_text(f"\nNamed sets of topologies, as --set topologies=NAME:\n  {ring_sets}")
