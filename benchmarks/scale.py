"""Memory for large images and batches, and the overhead of a cluster."""

import pickle
import time

import numpy as np

import mammotex
from benchmarks.inputs import (
    SCRATCH_DIRECTORY,
    extract_feature_table,
    write_dicom_export,
    write_phantoms,
)
from benchmarks.pages import format_table
from benchmarks.timing import format_duration, run_command, run_python

TRAINING_ROW_COUNT = 50_000
CLUSTER_IMAGE_COUNT = 100
_TRAINING_SCRIPT = """
import pickle, sys, numpy, mammotex
from mammotex.recipes.search import build_learning_plan
table = pickle.load(open(sys.argv[1], "rb"))
build_learning_plan(mammotex.load_recipe()).fit(table, numpy.arange(len(table.y)), 0)
"""


def measure_large_image() -> str:
    (empty_file := SCRATCH_DIRECTORY / "empty").touch()
    idle = run_command("segment", empty_file, "-o", SCRATCH_DIRECTORY / "idle", track_memory=True)
    rows, directory = [], write_dicom_export(3, (4084, 3328))
    for command in ("predict", "segment", "extract --recipe li2022", "extract --recipe rampun2018"):
        options = "-j", 1, "--no-cache", "-o", SCRATCH_DIRECTORY / f"{command}.csv"
        usage = run_command(*command.split(), directory, *options, track_memory=True)
        rows.append([f"`{command}`", f"{usage.worker_mb - idle.worker_mb:.0f} MB"])
    note = f"A worker that has read no image takes {idle.worker_mb:.0f} MB."
    return f"{note}\n\n" + format_table(["Command", "A worker's peak, above that"], rows)


def measure_large_batch() -> str:
    rows = []
    for image_count in (500, 5000):
        output_directory = SCRATCH_DIRECTORY / f"batch{image_count}"
        arguments = write_phantoms(image_count), "--pixel-mm", 0.8, "-o", output_directory
        usage = run_command("predict", *arguments, track_memory=True)
        report_mb = (output_directory / "report.html").stat().st_size / 1e6
        sizes = (f"{size:.3g} MB" for size in (usage.parent_mb, usage.worker_mb, report_mb))
        rows.append([image_count, format_duration(usage.seconds), *sizes])
    return format_table(["Images", "Time", "Main process", "Each worker", "report.html"], rows)


def measure_large_training_set() -> str:
    mias, rng = extract_feature_table("mias", "default"), np.random.default_rng(0)
    indices = rng.integers(len(mias.y), size=TRAINING_ROW_COUNT)
    noise = rng.normal(0, mias.X.std(axis=0) / 2, (TRAINING_ROW_COUNT, mias.X.shape[1]))
    patients = np.arange(TRAINING_ROW_COUNT) // 4
    resampled = mias._replace(X=mias.X[indices] + noise, y=mias.y[indices], groups=patients)
    (table_path := SCRATCH_DIRECTORY / "features.pickle").write_bytes(pickle.dumps(resampled))
    usage = run_python("-c", _TRAINING_SCRIPT, table_path, track_memory=True)
    return (
        f"Tuning, fitting and calibrating the default recipe on {TRAINING_ROW_COUNT:,} rows takes "
        f"{format_duration(usage.seconds)} and {usage.parent_mb:.0f} MB."
    )


def measure_cluster() -> str:
    from distributed import LocalCluster

    rows, directory = [], write_dicom_export(CLUSTER_IMAGE_COUNT)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster:
        schedulers = {"Two local workers": None, "Two Dask workers": cluster.scheduler_address}
        for title, address in schedulers.items():
            # An untimed run starts the workers.
            mammotex.predict(write_dicom_export(3), scheduler=address, cache=False)
            start = time.perf_counter()
            mammotex.predict(directory, scheduler=address, cache=False)
            image_time = (time.perf_counter() - start) / CLUSTER_IMAGE_COUNT
            rows.append([title, f"{1 / image_time:.1f}", f"{2 * image_time * 1e6 / 3600:.0f}"])
    return format_table(["Where", "Images a second", "Core-hours for a million"], rows)
