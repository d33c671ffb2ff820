"""Run the race: python -m race [--data FOLDER] [--save FILE] [ROW ...]"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from scipy.stats import gmean

from race.data import Data
from race.rows import ROWS, run_row


def show(result):
    print(f"\n{result['name']}: {result['workload']}")
    for name, entrant in {"ca_learn": result["ours"], **result["peers"]}.items():
        memory = "" if entrant["megabytes"] is None else f"{entrant['megabytes']:.0f} MB"
        verdict = "" if entrant["counts"] else "misses the bar"
        print(
            f"  {name:36}{entrant['seconds']:9.3f} s  "
            f"loss {entrant['loss']:<13.7g}{memory:>9}  {verdict}"
        )
    met = result["ours"]["counts"] and result["ratio"] >= result["target"]
    print(
        f"  {result['ratio']:.2f}x {result['fastest']}; "
        f"target {result['target']}x {'met' if met else 'MISSED'}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"the start of a name: {', '.join(ROWS)}")
    parser.add_argument("--data", help="a folder of real data; see the performance page")
    parser.add_argument("--save", type=Path, help="update this JSON file with the results")
    arguments = parser.parse_args()
    names = [name for name in ROWS if name.startswith(tuple(arguments.rows or [""]))]
    if not names:
        parser.error(f"no such row; choose from {', '.join(ROWS)}")
    if not arguments.data:
        print("No --data folder: racing on generated data of the same shapes.")
    results = []
    for name in names:
        # A process for each row, so that one peer's thread pools cannot slow the next row.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            results.append(process.submit(run_row, name, Data(arguments.data)).result())
        show(results[-1])
        if arguments.save:
            saved = json.loads(arguments.save.read_text()) if arguments.save.exists() else {}
            saved[name] = results[-1]
            arguments.save.write_text(
                json.dumps({row: saved[row] for row in ROWS if row in saved}, indent=1)
            )
    for key, against in ("ratio", "the fastest peer"), ("default_ratio", "scikit-learn's default"):
        if ratios := [result[key] for result in results if result[key]]:
            print(f"Geometric mean against {against}: {gmean(ratios):.2f}x over {len(ratios)} rows")


if __name__ == "__main__":
    main()
