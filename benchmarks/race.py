"""Races arrowmatrix against its peers, and prints a Markdown table of the ratios.

    race.py            the rows that take a few minutes in all
    race.py G1 P2      these rows

A row is a function `race_<row>(data)` in a file `rows_*.py`. Those that a file lists in `LONG`
take many minutes or much disk, and run only when they are named.
"""

import argparse
import importlib
import re
from pathlib import Path

from harness import HERE, Data


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("rows", nargs="*", type=str.lower)
    parser.add_argument("--folder", type=Path, default=HERE.parent / "build" / "benchmarks")
    parser.add_argument("--zones", type=int, default=Data.zones)
    parser.add_argument("--tables", type=int, default=Data.tables)
    parser.add_argument("--style", choices=["cube", "emme"], default=Data.style)
    parser.add_argument("--seed", type=int, default=Data.seed)
    args = parser.parse_args()

    # Only the files that are needed are imported: ActivitySim's rows run in another environment.
    homes = {
        row: path.stem
        for path in sorted(HERE.glob("rows_*.py"))
        for row in re.findall(r"^def race_(\w+)", path.read_text("utf-8"), re.MULTILINE)
    }
    if unknown := set(args.rows) - set(homes):
        parser.error(f"no row {', '.join(unknown)}; the rows are {', '.join(homes)}")

    data = Data(args.folder, args.zones, args.tables, args.style, args.seed)
    print("| Row | Work | arrowmatrix | Peer | Result | Target |\n|---|---|---|---|---|---|")
    for row in args.rows or homes:
        module = importlib.import_module(homes[row])
        if args.rows or row not in getattr(module, "LONG", ()):
            getattr(module, f"race_{row}")(data)


if __name__ == "__main__":
    main()
