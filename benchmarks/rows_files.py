"""Opening files, and converting OMX to Feather."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import AMX, Data, duration, peak_megabytes, report, show, take_turns

import arrowmatrix as amx

LONG = ["c3", "scale", "huge"]
MEMORY_MB = 512


# What a process gains in resident memory, mapped pages included, but for the libraries' own code.
_MEMORY_TO_OPEN = r"""
import pathlib, re, sys
from arrowmatrix import open

def resident():
    text = pathlib.Path("/proc/self/smaps").read_text()
    maps = re.findall(r"(\S*) *\nSize:(?s:.*?)Rss: +(\d+)", text)
    return sum(int(size) for name, size in maps if ".so" not in name) * 1024 / 1e6

before, matrix = resident(), open(sys.argv[1])
print(resident() - before)
"""


def race_o1(data: Data) -> None:
    many = replace(data, zones=150, tables=826)
    feather, parquet = many.converted(".fmx"), many.converted(".pmx")
    peers = {
        feather: lambda: pa.ipc.open_file(pa.memory_map(str(feather))).read_all(),
        parquet: lambda: pq.read_schema(parquet),
    }
    for path, peer in peers.items():
        times = take_turns({"ours": partial(amx.open, path), "pyarrow": peer}, 31)
        report("O1", f"open 826 tables, `{path.suffix}`", times, 3)
        more = float(subprocess.check_output([sys.executable, "-c", _MEMORY_TO_OPEN, path]))
        show(
            "O1",
            f"memory to open, `{path.suffix}`",
            f"{more:.1f} MB",
            "",
            "",
            "under 10 MB",
            more < 10,
        )


def race_c1(data: Data) -> None:
    source, out = data.omx, data.path(".c1.fmx")

    def load() -> object:
        with h5py.File(source) as omx:
            return [table[:] for table in omx["data"].values()]

    def clear() -> None:
        out.unlink(missing_ok=True)
        os.sync()

    times = take_turns(
        {"ours": partial(amx.convert, source, out, progress=False), "h5py": load}, 3, clear
    )
    report("C1", "OMX to Feather, flushed", times, 3)
    clear()


def _repeated(data: Data, times: int) -> Path:
    """An OMX file with each table so many times over. Its chunks are copied, not made anew."""
    path = data.path(f".x{times}.omx")
    if not path.exists():
        with h5py.File(data.omx) as source, h5py.File(path, "w") as omx:
            omx.attrs.update(SHAPE=source.attrs["SHAPE"], OMX_VERSION=source.attrs["OMX_VERSION"])
            source.copy("lookup", omx)
            tables = omx.create_group("data")
            for copy in range(times):
                for name, table in source["data"].items():
                    source.copy(table, tables, f"C{copy}_{name}")
    return path


def _convert(row: str, work: str, source: Path, out: Path, *options: str) -> float:
    start = time.perf_counter()
    peak = peak_megabytes(*AMX, "convert", source, out, "--overwrite", *options)
    seconds = time.perf_counter() - start
    show(
        row,
        work,
        f"{peak:.0f} MB, {duration(seconds)}",
        "",
        "",
        f"under {MEMORY_MB} MB",
        peak < MEMORY_MB,
    )
    return seconds


def race_c3(data: Data) -> None:
    for times in (1, 10):
        fmx, pmx, other = (data.path(f".c3{end}") for end in (".fmx", ".pmx", ".other.fmx"))
        omx, back = _repeated(data, times), data.path(".c3.omx")
        steps = [(omx, fmx), (omx, pmx), (omx, other, "--compact"), (fmx, pmx), (pmx, back)]
        for source, out, *options in steps:
            work = " ".join([f"`{source.suffix}` to `{out.suffix}`", *options])
            _convert("C3", f"{work}, {times}x the data", source, out, *options)
        for path in (fmx, pmx, other, back):
            path.unlink()


def race_scale(data: Data) -> None:
    """5,000 zones, and more cells than there is memory."""
    few = replace(data, zones=5000, tables=22)
    with amx.open(few.omx) as m:
        copy_bytes = sum(m[name, :1].nbytes for name in m) * few.zones
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    o, d = np.random.default_rng(data.seed).integers(few.zones, size=(2, 500))
    with h5py.File(few.omx) as omx:
        expected = {name: table[:][o, d] for name, table in omx["data"].items()}
    for suffix in (".fmx", ".pmx"):
        for times in (1, memory // copy_bytes + 1):
            out, size = few.path(f".scale{suffix}"), f"{times * copy_bytes / 1e9:.0f} GB"
            _convert(
                "Scale", f"5,000 zones, {size} of cells, to `{suffix}`", _repeated(few, times), out
            )
            with amx.open(out) as m:
                for name, values in m.take(m.list_matrices(), o, d).items():
                    np.testing.assert_array_equal(values, expected[name.split("_", 1)[1]])
            out.unlink()


def race_huge(data: Data) -> None:
    """One table of more than 2^32 cells, nearly all zero."""
    zones, source = 66_000, data.folder / "huge.omx"
    rng = np.random.default_rng(data.seed)
    o, d = (
        np.r_[rng.choice(zones - 1, 99, replace=False), zones - 1],
        np.r_[rng.integers(zones, size=99), zones - 1],
    )
    values = rng.integers(1, 256, 100, dtype=np.uint8)
    with h5py.File(source, "w") as omx:
        table = omx.create_dataset(
            "data/FLAG", (zones, zones), np.uint8, chunks=(4, zones), compression="gzip"
        )
        for row, column, value in zip(o, d, values, strict=True):
            table[row, column] = value
    for suffix in (".fmx", ".pmx"):
        out = source.with_suffix(suffix)
        _convert("Huge", f"{zones**2:,} cells in one table, to `{suffix}`", source, out)
        with amx.open(out) as m:
            np.testing.assert_array_equal(m.take("FLAG", o, d), values)
            assert not m.take("FLAG", o, (d + 1) % zones).any()
        subprocess.run([*AMX, "verify", out], check=True, capture_output=True)
        out.unlink()
