"""A Sphinx extension that writes tables and a chart from the tags and the race's results."""

import json
from pathlib import Path

from matplotlib.figure import Figure
from scipy.stats import gmean
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

import ca_learn

HERE = Path(__file__).parent
RESULTS = json.loads((HERE.parent / "asv_benchmarks" / "results.json").read_text())


def table(header, rows):
    lines = [".. list-table::", "   :header-rows: 1", ""]
    for row in header, *rows:
        lines += [f"   {' ' if j else '*'} - {cell}" for j, cell in enumerate(row)]
    return "\n".join(lines) + "\n"


def kinds():
    rows = []
    for name in sorted(ca_learn.__all__):
        if isinstance(cls := getattr(ca_learn, name), type) and issubclass(cls, BaseEstimator):
            tags = get_tags(cls())
            inputs = tags.input_tags
            takes = (
                inputs.allow_nan,
                inputs.sparse,
                hasattr(cls, "partial_fit"),
                "dask" in cls._takes,
                tags.array_api_support,
            )
            rows.append(
                [f":class:`~ca_learn.{name}`", *("yes" if taken else "" for taken in takes)]
            )
    return table(
        ["", "NaN", "sparse", "``partial_fit``", "Dask, memory maps", "PyTorch, CuPy"], rows
    )


def met(result):
    return result["ours"]["counts"] and result["ratio"] >= result["target"]


def race():
    rows = [
        [
            r["workload"],
            f"{r['ours']['seconds']:.3g}",
            f"{r['peers'][r['fastest']]['seconds']:.3g} ({r['fastest']})",
            f"{r['ratio']:.3g}x",
            f"{r['target']}x"
            + ("" if met(r) else ", **short**" if r["ours"]["counts"] else ", **quality short**"),
            f"{r['default_ratio']:.1f}x" if r["default_ratio"] else "",
        ]
        for r in RESULTS.values()
    ]
    fastest, default = (
        [r[key] for r in RESULTS.values() if r[key]] for key in ("ratio", "default_ratio")
    )
    return (
        f"The geometric mean is **{gmean(fastest):.1f}x** the fastest peer over "
        f"{len(fastest)} workloads, and "
        f"**{gmean(default):.1f}x** scikit-learn's default over the {len(default)} that it has. "
        f"{sum(map(met, RESULTS.values()))} workloads meet their target.\n\n"
    ) + table(
        [
            "Workload",
            "Ours, s",
            "Fastest peer, s",
            "Ratio",
            "Target",
            "Against scikit-learn's default",
        ],
        rows,
    )


def chart(path):
    results = sorted(RESULTS.values(), key=lambda r: r["ratio"])
    figure = Figure((8, 0.9 + 0.19 * len(results)), layout="constrained")
    ax = figure.subplots()
    bars = ax.barh(
        [r["workload"] for r in results],
        [r["ratio"] - 0.8 for r in results],
        left=0.8,
        color=["#0072B2" if met(r) else "#E69F00" for r in results],
    )
    ax.bar_label(bars, [f"{r['ratio']:.3g}" for r in results], padding=2, fontsize=7.5)
    ax.set(
        xscale="log",
        ylim=(-0.7, len(results) - 0.3),
        xlim=(0.8, 1.5 * results[-1]["ratio"]),
    )
    ax.set_xlabel("Times faster than the fastest peer\n(orange: short of its target)", fontsize=9)
    ax.axvline(1, color="white", linewidth=0.8)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.tick_params(labelsize=7.5)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def setup(app):
    (HERE / "generated").mkdir(exist_ok=True)
    (HERE / "generated" / "kinds.inc").write_text(kinds())
    (HERE / "generated" / "race.inc").write_text(race())
    chart(HERE / "generated" / "race.png")
