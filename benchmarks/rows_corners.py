"""Every operation on inputs that nobody tuned to, against what a user would write instead.

Each line shows an operation's worst input. Set AMX_EVERY_CORNER=1 to see them all.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from harness import AMX, HERE, Data, Work, report, take_turns

import arrowmatrix as amx

LONG = ["corners", "commands", "rust", "order"]

# The shape, the type and the number of tables.
INPUTS = [
    ((25, 25), "float32", 800),
    ((300, 300), "int32", 8),
    ((300, 300), "text", 1),
    ((300, 300, 5), "float32", 2),
    ((3000, 3000), "int16", 1),
    ((5000, 5000), "float32", 1),
]
Race = tuple[str, Work, Work]


def _values(rng: np.random.Generator, shape: tuple[int, ...], kind: str) -> np.ndarray:
    if kind == "text":
        return np.array(["walk", "bus", "rail", "drive"], object)[rng.integers(4, size=shape)]
    smooth = sum(np.indices(shape, sparse=True)) + rng.integers(20, size=shape)
    return (smooth / 4 if kind.startswith("float") else smooth).astype(kind)


def _gathers(
    m: amx.Matrix, tables: dict[str, np.ndarray], rng: np.random.Generator
) -> Iterator[Race]:
    names, a, zones = list(tables), tables["T0"], pd.Index(m.lookups["zone"])
    for rows in (200_000, 100):
        random = tuple(rng.integers(length, size=rows, dtype=np.int32) for length in m.shape)
        orders = {
            "random": random,
            "sorted": np.unravel_index(np.sort(np.ravel_multi_index(random, m.shape)), m.shape),
            "repeated": tuple(np.resize(index[:10], rows) for index in random),
        }
        for order, at in orders.items():
            at = tuple(map(np.ascontiguousarray, at))
            yield (
                f"`take`; {rows:,} {order}",
                partial(m.take, "T0", *at),
                partial(a.__getitem__, at),
            )
        series = tuple(map(pd.Series, random))
        labels = (zones.values[random[0]], zones.values[random[1]], *random[2:])

        def by_label(labels: tuple[Any, ...] = labels) -> object:
            return a[(zones.get_indexer(labels[0]), zones.get_indexer(labels[1]), *labels[2:])]

        yield (
            f"`take` of Series; {rows:,}",
            partial(m.take, "T0", *series),
            partial(a.__getitem__, series),
        )
        yield f"`take` by zone; {rows:,}", partial(m.take, "T0", *labels, by="zone"), by_label
        few = tuple(index[: 10**7 // len(names)] for index in random)
        yield (
            f"`take` of all tables; {rows:,}",
            partial(m.take, names, *few),
            lambda at=few: {n: t[at] for n, t in tables.items()},
        )
        yield (
            f"`get_rc`; {rows:,}",
            partial(m.get_rc, "T0", *random),
            lambda at=random: pd.Series(a[at], pd.MultiIndex.from_arrays(at)),
        )
        yield (
            f"`get_rc_table`; {rows:,}",
            partial(m.get_rc_table, "T0", *random),
            lambda at=random: pa.table({"T0": a[at]}),
        )


def _files(path: Path, tables: dict[str, np.ndarray], lookups: dict[str, Any]) -> Iterator[Race]:
    """Each starts from a closed file, and ends with values or with a flushed file."""
    shape, feather, other = tables["T0"].shape, path.suffix == ".fmx", path.with_stem("peer")

    def load(names: list[str] | None = None) -> pa.Table:
        if feather:
            table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
            return table if names is None else table.select(names)
        return pq.read_table(path, columns=names)

    def save() -> None:
        table = pa.table({name: values.ravel() for name, values in tables.items()})
        with other.open("wb") as file:
            if feather:
                with pa.ipc.new_file(file, table.schema) as writer:
                    writer.write(table)
            else:
                pq.write_table(table, file, compression="zstd")
            file.flush()
            os.fsync(file.fileno())

    def whole() -> np.ndarray:
        return load(["T0"])[0].to_numpy().reshape(shape)

    write = partial(amx.write, other, tables, lookups=lookups, overwrite=True, progress=False)
    yield "`write`; ", write, save
    yield "open, `get_matrix`; ", lambda: amx.open(path)["T0"], whole
    yield "open, slice; rows", lambda: amx.open(path)["T0", 10:20], lambda: whole()[10:20]
    yield "open, slice; a column", lambda: amx.open(path)["T0", :, 7], lambda: whole()[:, 7]
    yield "open, `get_raw`; ", lambda: amx.open(path).get_raw(), lambda: load().to_pandas()
    if tables["T0"].dtype != object:

        def stats() -> object:
            arrays = (column.to_numpy() for column in load().columns)
            return pd.DataFrame(
                [(a.min(), a.max(), a.sum(dtype=float), (a == 0).sum()) for a in arrays]
            )

        yield "open, `stats`; ", lambda: amx.open(path).stats(), stats


def race_corners(data: Data) -> None:
    rng, worst = np.random.default_rng(data.seed), {}
    data.folder.mkdir(parents=True, exist_ok=True)
    for shape, kind, count in INPUTS:
        tables = {f"T{n}": _values(rng, shape, kind) for n in range(count)}
        lookups = {"zone": rng.permutation(3 * shape[0])[: shape[0]]}
        for suffix in (".fmx", ".pmx"):
            path = data.folder / f"corner{suffix}"
            amx.write(path, tables, lookups=lookups, overwrite=True, progress=False)
            for name, ours, peer in (
                *_gathers(amx.open(path), tables, rng),
                *_files(path, tables, lookups),
            ):
                operation, detail = name.split("; ")
                times = take_turns({"ours": ours, "peer": peer}, 3)
                work = f"{operation}, `{suffix}`: {count} x {shape} {kind} {detail}".strip()
                key = work if os.environ.get("AMX_EVERY_CORNER") else (operation, suffix)
                line = (times["peer"] / times["ours"], work, times)
                worst[key] = min(worst.get(key, line), line, key=lambda line: line[0])
    for _, work, times in worst.values():
        report("Corner", work, times, 1)


def race_commands(data: Data) -> None:
    """Whole commands, against the shortest script with h5py that does the same on OMX."""
    omx, fmx = data.omx, data.converted(".fmx")
    run = partial(subprocess.run, check=True, capture_output=True)
    every = "[t[:] for t in f['data'].values()]"
    with h5py.File(omx) as file:
        name = next(iter(file["data"]))
    for command, script in [
        (["info", omx], "print([(t.name, t.shape, t.dtype) for t in f['data'].values()])"),
        (["get", omx, name, "3", "4"], f"print(f['data/{name}'][3, 4])"),
        (["get", fmx, name, "3", "4"], f"print(f['data/{name}'][3, 4])"),
        (["verify", fmx], every),
        (["stats", omx], f"print([(a.min(), a.max(), a.sum()) for a in {every}])"),
        (["diff", omx, fmx], f"print([(a != b).sum() for a, b in zip({every}, {every})])"),
    ]:
        peer = [sys.executable, "-c", f"import h5py; f = h5py.File({str(omx)!r}); {script}"]
        contenders = {"ours": partial(run, [*AMX, *command]), "h5py": partial(run, peer)}
        report(
            "Command",
            f"`amx {command[0]}` on `{command[1].suffix}`",
            take_turns(contenders, 3, lambda: None),
            1,
        )


def race_rust(data: Data) -> None:
    """`get_rc` from Rust, against a loop over a `Vec`."""
    example = [
        "cargo",
        "run",
        "--quiet",
        "--release",
        "--example",
        "race",
        "--",
        data.converted(".fmx"),
    ]
    for line in subprocess.check_output(example, cwd=HERE.parent, text=True).splitlines():
        rows, ours, peer = map(float, line.split())
        report(
            "Rust", f"`get_rc`, {rows:,.0f} cells", {"ours": ours, "a loop over a `Vec`": peer}, 1
        )


def race_order(data: Data) -> None:
    """Whether partitioning pays on warm tables far larger than the CPU's cache.

    A stack of periods always partitions its rows, so a stack of one shows the other way.
    """
    rng, path = np.random.default_rng(data.seed), data.folder / "order.fmx"
    table = rng.random((5000, 5000), np.float32)
    amx.write(path, {f"T{n}": table for n in range(8)}, overwrite=True, progress=False)
    with amx.open(path) as m, m.stack_periods(["ALL"]) as stack:
        for rows in (100_000, 5_000_000):
            o, d = rng.integers(5000, size=(2, rows))
            for names in (["T0"], m.list_matrices()):
                ways = {
                    "ours": partial(m.take, names, o, d),
                    "partitioned": partial(stack.take, names, o, d, 0),
                }
                report("Order", f"{rows:,} cells of {len(names)} x 100 MB", take_turns(ways, 5), 1)
    path.unlink()
