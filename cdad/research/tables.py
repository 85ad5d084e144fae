"""Benchmark results as Markdown tables and plots."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from cdad.common.errors import CdadError
from cdad.research.person import ANSWERS

_WAYS = {"asked": "cdad's questions", "random": "random images"}
_COLUMNS = {
    "all": ("All", ".1f"),
    "old": ("Old", ".1f"),
    "new": ("New", ".1f"),
    "named": ("Named", ".1f"),
    "k": ("K", ".3g"),
    "true_k": ("True K", ".3g"),
    "expected": ("Expected", ".1f"),
    "auroc": ("AUROC", ".2f"),
    "names": ("Names", ".0f"),
    "seconds": ("Seconds", ".0f"),
}
_EXTRA_COLUMNS = {
    "psnr_itself": ("PSNR itself", ".2f"),
    "psnr_similar": ("PSNR similar", ".2f"),
    "psnr_different": ("PSNR different", ".2f"),
    "psnr_mean_colour": ("PSNR mean colour", ".2f"),
    "drop_hottest": ("Drop, hottest", ".3f"),
    "drop_random": ("Drop, random", ".3f"),
    "looked_at": ("Looked at", ".1f"),
    "corrected": ("Corrected", ".1f"),
    "mended": ("Mended", ".1f"),
    "broken": ("Broken", ".1f"),
    **{f"{way}_{n}": (f"{way.title()} {n}", ".1f") for way in _WAYS for n in ANSWERS[1:]},
}
_PLOT_SUFFIXES = (".png", ".jpg", ".svg", ".pdf")
Columns = dict[str, tuple[str, str]]


def _header(first: list[str], columns: Columns) -> str:
    titles = first + [heading for heading, _ in columns.values()]
    return f"| {' | '.join(titles)} |\n|{'---|' * len(titles)}"


def _row(first: list[str], values: Any, columns: Columns) -> str:
    cells = [
        "–" if pd.isna(values.get(key)) else format(values[key], f)
        for key, (_, f) in columns.items()
    ]
    return f"| {' | '.join(first + cells)} |"


def title(method: str, label: str) -> str:
    return f"{method}: {label}" if label else method


HEADER = _header(["Method", "Pair", "Seed"], _COLUMNS)


def line(record: dict[str, Any]) -> str:
    pair = f"{record['source']} → {record['target']}"
    return _row(
        [title(record["method"], record["label"]), pair, str(record["seed"])], record, _COLUMNS
    )


def means(records: list[dict[str, Any]]) -> str:
    table = pd.DataFrame(records)
    columns = {key: style for key, style in (_COLUMNS | _EXTRA_COLUMNS).items() if key in table}
    lines = [_header(["Mean", "K given"], columns)]
    for (method, label, given), rows in table.groupby(["method", "label", "k_given"], sort=False):
        mean = rows[list(columns)].astype(float).mean()
        lines.append(_row([title(method, label), "yes" if given else "no"], mean, columns))
    return "\n".join(lines)


def check_plotting(path: Path) -> None:
    """Before the benchmark, which can take hours."""
    if find_spec("matplotlib") is None:
        raise CdadError("--plot needs matplotlib. Install it with: pip install matplotlib")
    if path.suffix.lower() not in _PLOT_SUFFIXES:
        raise CdadError(f"--plot takes a name that ends in one of {', '.join(_PLOT_SUFFIXES)}.")
    path.parent.mkdir(parents=True, exist_ok=True)


def plot(records: list[dict[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure

    table = pd.DataFrame(records)
    if "asked_1" in table:
        _plot_teaching(table, path)
        return
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    for axes, key in zip(figure.subplots(1, 3, sharey=True), ("all", "old", "new"), strict=True):
        for method, rows in table.groupby("method", sort=False):
            mean = rows[key].astype(float).groupby(rows["label"], sort=False).mean()
            axes.plot(mean.index, mean, marker="o", label=method)
        axes.set_title(f"{key.title()} (%)")
        axes.grid(alpha=0.3)
        axes.tick_params(labelsize="small")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.suptitle(records[0]["data"])
    figure.savefig(path, dpi=100)


def _plot_teaching(table: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 3.2), layout="constrained")
    axes = figure.subplots()
    for way, label in _WAYS.items():
        axes.plot(ANSWERS, [table[f"{way}_{n}"].mean() for n in ANSWERS], marker="o", label=label)
    axes.set(xlabel="Answers for each category", ylabel="Under its right name (%)")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=100)
