"""Writing measured tables into the docs.

A page delimits a generated section with `<!-- name -->` and `<!-- end -->`.
"""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
# The titles of the datasets that the papers use, by directory name.
PAPER_DATASETS = {"mias": "MIAS", "inbreast": "INbreast"}


def get_data_path(relative_path: str) -> Path:
    if "MAMMOTEX_DATA" not in os.environ:
        sys.exit("Set MAMMOTEX_DATA to the directory of real data; see docs/development.md.")
    return Path(os.environ["MAMMOTEX_DATA"]).resolve() / relative_path


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def format_score(metrics: Mapping, key: str, format_spec: str) -> str:
    """Return the metric `key` in bold, followed by its confidence interval."""
    score, low, high = (format(v, format_spec) for v in (metrics[key], *metrics["intervals"][key]))
    return f"**{score}** ({low} to {high})"


def regenerate_page(page: str, sections: Mapping[str, Callable[[], str]]) -> None:
    """Rewrite the sections named on the command line, or all of them, with an empty cache.

    `sections` maps each marker name to the function that returns the section's Markdown.
    """
    path, requested = DOCS_DIRECTORY / page, sys.argv[1:] or list(sections)
    if unknown := [name for name in requested if name not in sections]:
        sys.exit(f"{page} has no section '{unknown[0]}'. Choose from {', '.join(sections)}.")
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["MAMMOTEX_CACHE"] = cache_directory
        for name in (name for name in sections if name in requested):
            print(content := sections[name](), end="\n\n", flush=True)
            text, marker = path.read_text("utf-8"), f"<!-- {name} -->"
            before, after = re.split(f"{marker}.*?(?=<!-- end -->)", text, flags=re.DOTALL)
            path.write_text(f"{before}{marker}\n{content}\n{after}", "utf-8")
