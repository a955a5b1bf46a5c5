"""Sweeps page, row-group and batch sizes, and prints a Markdown table.

Each line is one file of the AM tables of the generated skims. The gathers are each table's first,
on a newly opened file in the page cache, as a mean over the tables. The scan is DuckDB's sum of
every table, by way of pyarrow for Feather.
"""

import argparse
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pyarrow.feather as feather
from harness import HERE, Data, duration, take_turns

import arrowmatrix as amx

SWEEPS = {
    "pages": [
        ("Parquet, defaults", ".pmx", {}),
        *((f"pages of {1 << n:,}", ".pmx", {"page_cells": 1 << n}) for n in (10, 12, 13, 14, 16)),
    ],
    "groups": [
        (f"row groups of {1 << n:,}", ".pmx", {"batch_cells": 1 << n}) for n in (16, 18, 20)
    ],
    "batches": [
        ("Feather with zstd, defaults", ".fmx", {"compression": "zstd"}),
        *(
            (f"batches of {1 << n:,}", ".fmx", {"compression": "zstd", "batch_cells": 1 << n})
            for n in (12, 14, 16, 18)
        ),
        ("Feather with lz4, defaults", ".fmx", {"compression": "lz4"}),
    ],
    "others": [
        ("Parquet, compact", ".pmx", {"compact": True}),
        ("Feather, compact", ".fmx", {"compact": True}),
        ("Feather, plain", ".fmx", {}),
    ],
}


def measure(path: Path, zones: int) -> list[str]:
    names = amx.open(path).list_matrices()
    few, many = (np.random.default_rng(0).integers(zones, size=(2, n)) for n in (50, 1_000_000))
    opened = {}

    def gather(cells: np.ndarray) -> None:
        for name in names:
            opened["matrix"].take(name, *cells)

    def scan() -> None:
        if path.suffix == ".pmx":
            rows = duckdb.read_parquet(str(path))
        else:
            rows = duckdb.from_arrow(feather.read_table(path, memory_map=True))
        rows.aggregate("sum(COLUMNS(*))").fetchall()

    times = take_turns(
        {
            "open": lambda: amx.open(path),
            "few": lambda: gather(few),
            "many": lambda: gather(many),
            "scan": scan,
        },
        rounds=3,
        before=lambda: opened.update(matrix=amx.open(path)),
    )
    seconds = times["open"], times["few"] / len(names), times["many"] / len(names), times["scan"]
    return [f"{path.stat().st_size / 1e6:.1f} MB", *map(duration, seconds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SWEEPS, action="append")
    parser.add_argument("--folder", type=Path, default=HERE.parent / "build" / "benchmarks")
    parser.add_argument("--zones", type=int, default=Data.zones)
    args = parser.parse_args()
    source = Data(args.folder, args.zones).omx

    print("| File | Size | Open | 50 cells | 1 million cells | DuckDB scan |")
    print("|---|--:|--:|--:|--:|--:|")
    for label, suffix, options in (line for sweep in args.only or SWEEPS for line in SWEEPS[sweep]):
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            path = Path(folder) / f"sweep{suffix}"
            amx.convert(source, path, only=["*__AM"], progress=False, **options)
            print("|", " | ".join([label, *measure(path, args.zones)]), "|", flush=True)


if __name__ == "__main__":
    main()
