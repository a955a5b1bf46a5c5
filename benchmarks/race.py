"""Races arrowmatrix against its peers, and prints a Markdown table of the ratios.

    race.py            the rows that take a few minutes in all
    race.py G1 P2      these rows

A row is a function `race_<row>(data)` in a file `rows_*.py`. Those that a file lists in `LONG`
take many minutes or much disk, and run only when they are named, or with --all.
"""

import argparse
import importlib
from pathlib import Path

from harness import HERE, Data


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("rows", nargs="*", type=str.lower)
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--folder", type=Path, default=HERE.parent / "build" / "benchmarks")
    parser.add_argument("--zones", type=int, default=Data.zones)
    parser.add_argument("--tables", type=int, default=Data.tables)
    parser.add_argument("--style", choices=["cube", "emme"], default=Data.style)
    parser.add_argument("--seed", type=int, default=Data.seed)
    args = parser.parse_args()

    races, usual = {}, []
    for path in sorted(HERE.glob("rows_*.py")):
        module = importlib.import_module(path.stem)
        found = {name[5:]: race for name, race in vars(module).items() if name.startswith("race_")}
        races |= found
        usual += [row for row in found if args.all or row not in getattr(module, "LONG", ())]
    if unknown := set(args.rows) - set(races):
        parser.error(f"no row {', '.join(unknown)}; the rows are {', '.join(races)}")

    data = Data(args.folder, args.zones, args.tables, args.style, args.seed)
    print("| Row | Work | arrowmatrix | Peer | Result | Target |\n|---|---|---|---|---|---|")
    for row in args.rows or usual:
        races[row](data)


if __name__ == "__main__":
    main()
