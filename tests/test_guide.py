"""Runs the code blocks of the guide, which include the demo and a study on its phantoms."""

import json
import shlex

from factories import read_table
from test_docs import read_code_blocks, requires_shell, run_shell


@requires_shell
def test_guide_code_blocks_produce_documented_results(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for _, language, code in read_code_blocks("docs/guide.md"):
        if language == "text":  # example output
            continue
        if language == "python":
            exec(code, namespace)
            continue
        for line in code.splitlines():
            if line.startswith("mammotex "):
                cli(*shlex.split(line)[1:])
            else:
                run_shell(line, tmp_path)

    for file_name in ("report.html", "predict.html", "metrics.json"):
        assert "Synthetic data" in (tmp_path / "demo" / file_name).read_text("utf-8")
    assert len(read_table(tmp_path / "demo/exams.csv")) == 6
    reviewed_rows = read_table(tmp_path / "reviewed/images.csv")
    (skipped_row,) = (row for row in reviewed_rows if row["status"] == "skipped")
    assert skipped_row["path"].endswith("03L.png")
    assert skipped_row["reason_code"] == "excluded"
    metrics = json.loads((tmp_path / "check/metrics.json").read_text("utf-8"))
    assert (metrics["n_images"], len(metrics["by_group"])) == (47, 2)
    assert len(namespace["patients"]) == 6
    assert read_table(tmp_path / "again/images.csv") == read_table(tmp_path / "final/images.csv")
