"""Regenerates docs/papers.md: python -m benchmarks.papers [SECTION...]"""

from functools import cache
from typing import Any

import mammotex
from benchmarks.leakage import LI_SETTINGS, measure_selection_leakage
from benchmarks.pages import PAPER_DATASETS, format_table, get_data_path, regenerate_page
from mammotex.api.compare import Comparison

MEDIUM_CIRCLES = "topologies=circle-medium"
# For each experiment: a variant or settings, and the published accuracy on MIAS and INbreast.
RAMPUN_EXPERIMENTS: dict[str, tuple[list[str], Any, Any]] = {
    "Circles, small": (["topologies=circle-small"], "", ""),
    "Circles, medium": ([MEDIUM_CIRCLES], 84.9, "about 80"),
    "Circles, large": (["topologies=circle-large"], "", ""),
    "Ellipses, medium": (["topologies=ellipse-medium"], 83.0, 82.0),
    "Hyperbolas, medium": (["topologies=hyperbola-medium"], 82.2, 78),
    "Parabolas, medium": (["topologies=parabola-medium"], "under 80", 78.5),
    "Circles, medium, whole breast": ([MEDIUM_CIRCLES, "region=breast"], 77.9, ""),
    "Circles, four orientations": (["topologies=circle-turned"], 85.6, ""),
    "Ellipses, four orientations (`rampun2018`)": ([], 86.1, ""),
}
LI_EXPERIMENTS: dict[str, tuple[list[str], Any, Any]] = {
    "RIU2-LBP": ([":riu2-lbp"], 69.4, 78.8),
    "RIU2-LQP": ([":riu2-lqp"], 72.7, 83.8),
    "RIU4-LQP": ([":riu4-lqp"], 80.9, 85.6),
    "RIU4-LQP-K": ([":riu4-lqp-k"], 73.3, 84.4),
    "RIU4-LQP-HK with RFE (`li2022`)": ([], 87.0, 92.8),
    "RIU4-LQP-HK with FIR": (["selector=fir"], 86.7, 84.9),
    "RIU4-LQP-HK with DPS": (["selector=dps"], 78.0, 84.2),
}
# Each claim is a paper and two experiment indices. The first is claimed to be more accurate.
CLAIMS = {
    "fgd over the whole breast": ("rampun", 1, 6),
    "Medium scales over small": ("rampun", 1, 0),
    "Medium scales over large": ("rampun", 1, 2),
    "Four orientations, circles": ("rampun", 7, 1),
    "Four orientations, ellipses": ("rampun", 8, 3),
    "riu4 over riu2": ("li", 2, 1),
    "K adds to histograms": ("li", 4, 2),
    "RFE over FIR": ("li", 4, 5),
    "RFE over DPS": ("li", 4, 6),
}
EXPERIMENTS = {"rampun": RAMPUN_EXPERIMENTS, "li": LI_EXPERIMENTS}


@cache
def _run_experiments(paper: str, dataset: str, split: str) -> Comparison:
    base_recipe = LI_SETTINGS[dataset][0] if paper == "li" else "rampun2018"
    recipes = []
    for index, (changes, _, _) in enumerate(EXPERIMENTS[paper].values()):
        variant = "".join(change for change in changes if change.startswith(":"))
        settings = [change for change in changes if change != variant]
        recipes.append(mammotex.load_recipe(base_recipe + variant, [*settings, f"name=r{index}"]))
    view = "MLO" if paper == "rampun" else None
    return mammotex.compare(get_data_path(dataset), recipes, split=split, view=view)


def compare_with_published(paper: str) -> str:
    rows = []
    for index, (title, (_, *published)) in enumerate(EXPERIMENTS[paper].items()):
        row = [title]
        for dataset, published_accuracy in zip(PAPER_DATASETS, published, strict=True):
            by_image, by_patient = (
                _run_experiments(paper, dataset, split).table[index] for split in ("image", "woman")
            )
            scores = (100 * by_patient[f"accuracy{suffix}"] for suffix in ("", "_low", "_high"))
            row += [
                published_accuracy,
                f"{100 * by_image['accuracy']:.1f}",
                "**{:.1f}** ({:.0f}–{:.0f})".format(*scores),
            ]
        rows.append(row)
    columns = "published", "by image (optimistic)", "by patient"
    header = [f"{title}, {column}" for title in PAPER_DATASETS.values() for column in columns]
    return format_table(["", *header], rows)


def check_claims() -> str:
    rows = []
    for claim, (paper, better, worse) in CLAIMS.items():
        pair, sign = {f"r{better}", f"r{worse}"}, 1 if better > worse else -1
        runs = (_run_experiments(paper, dataset, "woman") for dataset in PAPER_DATASETS)
        tests = [next(t for t in r.tests if {t["recipe"], t["against"]} == pair) for r in runs]
        gains = [(100 * sign * test["difference"], test["p_corrected"]) for test in tests]
        significant_directions = {gain > 0 for gain, p in gains if p < 0.05}
        verdict = "Leans that way" if all(gain > 0 for gain, _ in gains) else "Not shown"
        if len(significant_directions) == 1:
            verdict = "Holds" if True in significant_directions else "Contradicted"
        rows.append([claim, *(f"{gain:+.1f} (p {p:.2f})" for gain, p in gains), verdict])
    return format_table(["Claim", *PAPER_DATASETS.values(), "Verdict"], rows)


SECTIONS = {
    "rampun": lambda: compare_with_published("rampun"),
    "li": lambda: compare_with_published("li"),
    "claims": check_claims,
    "leak": measure_selection_leakage,
}

if __name__ == "__main__":
    regenerate_page("papers.md", SECTIONS)
