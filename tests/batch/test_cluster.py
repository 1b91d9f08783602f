"""Runs on a Dask scheduler and workers that the tests start on loopback."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

import mammotex
from factories import make_breast_pixels, read_table, write_image
from instrumented_plugin import InstrumentedExtraction
from mammotex.batch import cluster
from mammotex.errors import ClusterError

distributed = pytest.importorskip("distributed")

LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def start_dask_process(*arguments, **environment):
    command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK_OPTIONS]
    process = subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def start_scheduler(scheduler_file):
    return start_dask_process("scheduler", "--port", "0", "--scheduler-file", scheduler_file)


def connect_client(scheduler_file):
    return distributed.Client(scheduler_file=scheduler_file, timeout=60, set_as_default=False)


def start_worker(address, **environment):
    return start_dask_process("worker", address, "--nthreads", "1", "--no-nanny", **environment)


@contextmanager
def add_worker(client, **environment):
    """Yield a new worker's process once it has joined, and retire it afterwards."""
    previous_workers = client.nthreads().keys()
    with start_worker(client.scheduler.address, **environment) as process:
        client.wait_for_workers(len(previous_workers) + 1, timeout=60)
        yield process
        client.retire_workers(list(client.nthreads().keys() - previous_workers))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    scheduler_file = tmp_path_factory.mktemp("dask") / "scheduler.json"
    with start_scheduler(scheduler_file), connect_client(scheduler_file) as client:
        yield client


@pytest.fixture(scope="module")
def address(client, tmp_path_factory):
    """The address of a scheduler with two workers, each with its own cache."""
    with ExitStack() as stack:
        for _ in range(2):
            cache_directory = str(tmp_path_factory.mktemp("cache"))
            stack.enter_context(add_worker(client, MAMMOTEX_CACHE=cache_directory))
        yield client.scheduler.address


def test_cluster_and_local_outputs_are_identical(
    address, cli, cohort, model, tmp_path, cache_directory
):
    (tmp_path / "quick.toml").write_text("[[features]]\ndescriptors = ['density']")
    recipe_options = ["--recipe", tmp_path / "quick.toml"]
    options_by_output = {
        "predict": ["--model", model],
        "segment": [],
        "evaluate": ["--folds", 2, *recipe_options],
        "compare": ["--folds", 2, *recipe_options],
        "validate": ["--model", model],
        "extract.csv": [],
        "train.mtx": recipe_options,
        "adapt.mtx": ["--model", model],
    }
    remote, local = tmp_path / "remote", tmp_path / "local"
    for directory, executor_options in ((remote, ["--scheduler", address]), (local, ["-j", 1])):
        assert not any(cache_directory.iterdir())
        for output_name, options in options_by_output.items():
            command, out = output_name.partition(".")[0], directory / output_name
            cli(command, cohort, "--view", "MLO", *options, "-o", out, *executor_options)
    files_with_timings = {"comparison.csv", "report.html", ".mammotex-outputs"}
    for expected in (path for path in local.rglob("*") if path.is_file()):
        if not (expected.parent.name == "compare" and expected.name in files_with_timings):
            actual = remote / expected.relative_to(local)
            assert actual.read_bytes() == expected.read_bytes(), actual
    assert mammotex.rerun(local / "segment", tmp_path / "rerun", scheduler=address).changes == []


def test_killed_scheduler_gives_one_error_line(cohort, tmp_path):
    scheduler_file, extraction = tmp_path / "scheduler.json", InstrumentedExtraction(tmp_path)
    extraction.enable_delay()
    with ExitStack() as stack:
        scheduler = stack.enter_context(start_scheduler(scheduler_file))
        with connect_client(scheduler_file) as client:
            address = client.scheduler.address
            stack.enter_context(start_worker(address))
            client.wait_for_workers(1, timeout=60)
        process = extraction.start_process(cohort, "remote.csv", "--scheduler", address)
        extraction.wait_for_calls(2)
        scheduler.kill()
        stderr = process.communicate(timeout=100)[1]
    assert (process.returncode, stderr.count("\n")) == (1, 1)
    assert stderr.startswith("Error: ") and address in stderr


def test_killed_worker_does_not_change_results(address, client, cli, cohort, tmp_path):
    extraction = InstrumentedExtraction(tmp_path)
    extraction.enable_delay()
    with add_worker(client) as worker:
        options = "--scheduler", address, "--no-cache"
        process = extraction.start_process(cohort, "remote.csv", *options)
        extraction.wait_for_calls(9)
        worker.kill()
        assert process.wait(60) == 0
    extraction.disable_delay()
    cli(*extraction.build_arguments(cohort, "local.csv"))
    assert read_table(tmp_path / "remote.csv") == read_table(tmp_path / "local.csv")


@pytest.mark.parametrize(
    ("file_name", "source", "pattern"),
    [
        ("mammotex_patterns.py", "raise ImportError", "lacks .*'spiral' of mammotex-patterns"),
        ("mammotex_patterns.py", "", "version .*'spiral' of mammotex-patterns"),
        ("mammotex.py", "__version__ = '0.0.1'", r"mammotex 0\.0\.1"),
    ],
)
def test_incompatible_worker_raises_cluster_error(
    address, client, cohort, tmp_path, file_name, source, pattern
):
    (tmp_path / file_name).write_text(source)
    python_path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    with add_worker(client, PYTHONPATH=python_path), pytest.raises(ClusterError, match=pattern):
        mammotex.extract(cohort, settings=["topologies=spiral"], scheduler=address)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_file_unreadable_on_workers_raises_cluster_error(address, tmp_path, monkeypatch):
    write_image(tmp_path / "a.png", make_breast_pixels())
    monkeypatch.chdir(tmp_path)
    path = "/proc/self/cwd/a.png"  # resolves differently in each process
    with pytest.raises(ClusterError, match=path):
        mammotex.segment(path, scheduler=address)


def test_unresponsive_scheduler_raises_cluster_error(cohort, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT", 1)
    with socket.socket() as unresponsive_socket:
        unresponsive_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unresponsive_socket.getsockname()[1]}"
        with pytest.raises(ClusterError, match=f"{address}.*--scheduler"):
            mammotex.segment(cohort, scheduler=address)
