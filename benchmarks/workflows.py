"""End-to-end times, through Python and the command line."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pydicom
from threadpoolctl import threadpool_limits

import mammotex
from benchmarks.inputs import (
    SCRATCH_DIRECTORY,
    extract_feature_table,
    find_ge_sample,
    write_dicom_export,
)
from benchmarks.kernels import load_tissue, make_k_spectrum_task, make_multiscale_task
from benchmarks.pages import format_table, get_data_path
from benchmarks.timing import (
    bind_kernels,
    format_duration,
    format_ratio,
    measure_best_times,
    run_command,
    run_python,
)
from mammotex.learning.folds import assign_stratified_group_folds, make_splits
from mammotex.recipes.search import build_learning_plan

DICOM_IMAGE_COUNT = 100


def _time_call(function: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def measure_parallel_speedup() -> str:
    image = load_tissue(4084, 3328)
    tasks: dict[str, Callable[[], Any]] = {
        "Three-scale histograms, 4084×3328": make_multiscale_task(image),
        "`local_binary_pattern`, the same": partial(mammotex.local_binary_pattern, image, 16, 2),
        "Li's K-spectrum of one film": make_k_spectrum_task(),
    }
    times = {
        title: measure_best_times(bind_kernels(task), bind_kernels(task, threads=2), seconds=4)
        for title, task in tasks.items()
    }
    mias = get_data_path("mias")
    for recipe in ("default", "li2022"):
        extract = partial(mammotex.extract, mias, recipe, cache=False, progress=False)
        times[f"`extract` of MIAS, {recipe}"] = measure_best_times(
            partial(extract, jobs=1), partial(extract, jobs=2), rounds=2
        )
    rows = (
        [title, *map(format_duration, pair), f"**{format_ratio(*pair)}**"]
        for title, pair in times.items()
    )
    return format_table(["Work", "One", "Two", "Gain"], rows)


def measure_tuning() -> str:
    from sklearn.feature_selection import RFE
    from sklearn.model_selection import GridSearchCV
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    sizes, gammas, costs = [40, 160, 640], [1e-4, 1e-3, 1e-2, 0.1], [0.1, 1, 10, 100, 1000]
    search = {"selector.n_features": sizes, "classifier.gamma": gammas, "classifier.C": costs}
    plan = build_learning_plan(mammotex.load_recipe("li2022", {"search": search}))
    grid = {
        "rfe__n_features_to_select": sizes,
        "onevsrestclassifier__estimator__gamma": gammas,
        "onevsrestclassifier__estimator__C": costs,
    }
    table = X, y, patients, _ = extract_feature_table("mias", "li2022")

    def run_mammotex(train_rows: np.ndarray, test_rows: np.ndarray) -> np.ndarray:
        return plan.fit(table, train_rows, 0).predict_proba(X[test_rows]).argmax(axis=1)

    def run_grid_search(train_rows: np.ndarray, test_rows: np.ndarray) -> np.ndarray:
        selector = RFE(SVC(kernel="linear", C=1 / X.shape[1]), step=0.1)
        steps = StandardScaler(), selector, OneVsRestClassifier(SVC())
        pipeline = make_pipeline(*steps, memory=str(SCRATCH_DIRECTORY / "sklearn-cache"))
        inner_folds = assign_stratified_group_folds(y[train_rows], patients[train_rows], 5, 0)
        grid_search = GridSearchCV(pipeline, grid, cv=make_splits(inner_folds))
        return grid_search.fit(X[train_rows], y[train_rows]).predict(X[test_rows])

    outer_splits = make_splits(assign_stratified_group_folds(y, patients, 5, 0))
    results = {}
    with threadpool_limits(1):
        for name, predict in (("mammotex", run_mammotex), ("`GridSearchCV`", run_grid_search)):
            start = time.perf_counter()
            correct_count = sum(
                np.sum(predict(train, test) == y[test]) for train, test in outer_splits
            )
            results[name] = (
                (time.perf_counter() - start) / len(outer_splits),
                correct_count / len(y),
            )
    mammotex_time = results["mammotex"][0]
    rows = (
        [name, format_duration(seconds), format_ratio(seconds, mammotex_time), f"{accuracy:.1%}"]
        for name, (seconds, accuracy) in results.items()
    )
    header = [
        "Search",
        "Time for one outer fold",
        "Against mammotex",
        "Accuracy on the outer folds",
    ]
    return format_table(header, rows)


def measure_dicom() -> str:
    directory = write_dicom_export(DICOM_IMAGE_COUNT)
    (decode_time,) = measure_best_times(
        lambda: pydicom.dcmread(find_ge_sample()).pixel_array, seconds=3
    )
    predict = partial(mammotex.predict, directory, jobs=1, cache=False)
    arguments = "predict", directory, "-j", 1, "-o", SCRATCH_DIRECTORY / "dicom-cli"
    times = {
        "Python": _time_call(predict, out=SCRATCH_DIRECTORY / "dicom-python"),
        "Command line": run_command(*arguments).seconds,
        "Command line, again from the cache": run_command(*arguments).seconds,
    }
    rows = [["pydicom with GDCM: decoding", format_duration(decode_time)]]
    for title, seconds in times.items():
        rows.append([f"`predict`: {title}", format_duration(seconds / DICOM_IMAGE_COUNT)])
    return format_table(["Work", "Time an image"], rows)


def measure_commands() -> str:
    mias, film = get_data_path("mias"), get_data_path("mias/mdb100.png")
    jobs: list[tuple[str, Any, dict[str, Any]]] = [
        *(("evaluate", mias, {"recipe": name}) for name in ("default", "li2022", "rampun2018")),
        ("compare", mias, {"vary": "region=breast,inner"}),
        *((name, mias, {}) for name in ("train", "predict", "segment", "extract")),
        *((name, film, {"pixel_mm": 0.2}) for name in ("predict", "segment", "extract", "inspect")),
    ]
    rows = []
    for index, (name, source, options) in enumerate(jobs):
        is_batch = name != "inspect"
        output_path = SCRATCH_DIRECTORY / f"{index}.{'csv' if is_batch else 'png'}"
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        arguments = source, *flags, "-o", output_path, *["--no-cache"] * is_batch
        usage = run_command(name, *arguments, track_memory=True)
        options |= {"cache": False} if is_batch else {}
        python_time = _time_call(getattr(mammotex, name), source, out=output_path, **options)
        rows.append(
            [
                f"`{' '.join([name, *flags])}`",
                "MIAS" if source == mias else "One film",
                format_duration(usage.seconds),
                format_duration(python_time),
                f"{usage.total_mb:.0f} MB",
            ]
        )
    header = ["Command", "Input", "Command line", "Python", "Memory of all processes"]
    return format_table(header, rows)


def measure_startup() -> str:
    help_time, import_time = measure_best_times(
        partial(run_command, "--help"), partial(run_python, "-c", "import numpy, click")
    )
    return (
        f"`mammotex --help` takes {format_duration(help_time)}. Importing NumPy and click takes "
        f"{format_duration(import_time)}."
    )
