"""Run `cdad bench` on the three pairs that docs/experiments.md reports, and print one table."""

import argparse
from pathlib import Path

import pandas as pd

from cdad.bench import tables
from cdad.bench.protocol import Protocol
from cdad.bench.runner import run_bench
from cdad.bench.studies import variants
from cdad.config import load_config, parse_assignments
from cdad.progress import silent

PAIRS = {  # Folder -> known classes, pair, most images a class.
    "pacs": (4, "photo:sketch", 200),
    "office31": (20, "webcam:amazon", None),
    "sketchy50": (30, "photo:sketch", None),
}


def table(records: pd.DataFrame) -> str:
    titles = ["Method", "K given", *records["data"].unique(), "All", "Old", "New", "Named"]
    lines = [titles, ["---"] * len(titles)]
    for (method, label, given), rows in records.groupby(["method", "label", "k_given"], sort=False):
        cells = [
            f"{row['all']:.1f}" + ("" if given else f", K {row['k']}") for _, row in rows.iterrows()
        ]
        means = [f"{rows[score].mean():.1f}" for score in ("all", "old", "new", "named")]
        lines.append([tables.title(method, label), "yes" if given else "no", *cells, *means])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"a folder that holds {', '.join(PAIRS)}")
    parser.add_argument("--method", default="default")
    parser.add_argument("--study")
    parser.add_argument("--give-k", action="store_true")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--json", type=Path, help="keep results here, and resume from it")
    chosen = parser.parse_args()
    changes = parse_assignments(chosen.set)
    methods = chosen.method.split(",")
    rows = variants(load_config(changes), changes, methods, chosen.study, chosen.give_k)
    records = []
    for folder, options in PAIRS.items():
        protocol = Protocol((chosen.data / folder).resolve(), *options)
        records += run_bench(protocol, rows, 1, chosen.json, None, silent)
    print(f"\n{table(pd.DataFrame(records))}")


if __name__ == "__main__":
    main()
