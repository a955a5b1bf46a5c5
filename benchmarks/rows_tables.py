"""District summaries, and long tables in."""

import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.feather
from harness import AMX, Data, duration, peak_megabytes, report, show, take_turns

import arrowmatrix as amx

LONG = ("l2",)
DISTRICTS = 30
MEMORY_BOUND_MB = 512


def race_a1(data: Data) -> None:
    skims = amx.open(data.converted(".fmx"))
    names, hows = skims.list_matrices()[:16], ["min", "max", "mean"]
    long = data.converted(".16.parquet", names=names)
    measures = ", ".join(f'{how}("{name}")' for name in names for how in hows)
    zones = skims.lookups["zone"]
    # DuckDB works a district out from the zone's number, which spares it two joins.
    for work, rule in [
        ("adjacent zones", lambda zone: f"{zone} // {-(-len(zones) // DISTRICTS)}"),
        ("scattered zones", lambda zone: f"{zone} % {DISTRICTS}"),
    ]:
        query = f"""select {rule("origin")} o, {rule("destination")} d, {measures}
            from '{long}' group by o, d order by o, d"""
        by = np.ravel(
            duckdb.sql(f"select {rule('z')} from unnest({zones.tolist()}) t(z)").fetchall()
        )
        contenders = {
            "ours": partial(skims.aggregate, names, by, hows),
            "DuckDB": lambda query=query: duckdb.sql(query).df(),
        }
        np.testing.assert_allclose(contenders["ours"](), contenders["DuckDB"]().iloc[:, 2:], 1e-9)
        report("A1", f"16 tables by district, {work}", take_turns(contenders), 3)
        for kind, path in [
            ("Parquet", data.converted(".16.pmx", names=names)),
            ("long Parquet", long),
        ]:
            contenders["ours"] = partial(amx.open(path).aggregate, names, by, hows)
            report("A1", f"16 tables by district, {work}, from {kind}", take_turns(contenders), 3)


def _shuffled_csv(data: Data) -> Path:
    path = data.path(".shuffled.csv")
    if not path.exists():
        skims = amx.open(data.omx)
        rows = pl.DataFrame(skims.select(skims.list_matrices()[:8]))
        rows.sample(fraction=1, shuffle=True, seed=data.seed).write_csv(data.path(".partial"))
        data.path(".partial").rename(path)
    return path


def race_l1(data: Data) -> None:
    source, ours, theirs = _shuffled_csv(data), data.path(".l1.fmx"), data.path(".l1.feather")

    def scatter() -> None:
        rows = pl.read_csv(source)
        o, d = (rows[name].to_numpy() - 1 for name in rows.columns[:2])
        cells, tables = o * data.zones + d, {}
        for name in rows.columns[2:]:
            tables[name] = np.zeros(data.zones**2)
            tables[name][cells] = rows[name].to_numpy()
        pyarrow.feather.write_feather(pa.table(tables), theirs, compression="uncompressed")

    def clear() -> None:
        ours.unlink(missing_ok=True)
        theirs.unlink(missing_ok=True)

    contenders = {"ours": lambda: amx.convert(source, ours, progress=False), "Polars": scatter}
    report("L1", "Shuffled CSV of 8 tables to Feather", take_turns(contenders, 7, clear), 1)
    clear()
    peak = peak_megabytes(*AMX, "convert", source, ours)
    _show_peak("L1", "The same: peak memory", peak, "")
    scatter()
    placed = amx.open(ours)
    for name in placed:
        np.testing.assert_array_equal(
            placed[name].ravel(), pyarrow.feather.read_table(theirs)[name]
        )
    clear()


def race_l2(data: Data) -> None:
    """Row C3 for a shuffled CSV of ten times the memory bound. It needs 25 GB of disk."""
    zones, tables, step = 9000, 8, 1 << 22
    cells = zones * zones
    data.folder.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=data.folder))
    try:
        with open(folder / "long.csv", "wb") as file:
            for start in range(0, cells, step):
                # A multiplier with no factor in common with the cells visits each of them once.
                cell = np.arange(start, min(start + step, cells)) * 50_060_753 % cells
                columns = {"o": cell // zones + 1, "d": cell % zones + 1}
                columns |= {f"T{n}": (cell + n) % 999_983 / 100 for n in range(tables)}
                pl.DataFrame(columns).write_csv(file, include_header=start == 0)
        size, began = (folder / "long.csv").stat().st_size, time.perf_counter()
        peak = peak_megabytes(*AMX, "convert", folder / "long.csv", folder / "out.fmx")
        took = duration(time.perf_counter() - began)
        _show_peak("C3", f"Shuffled CSV of {size / 1e9:.1f} GB to Feather", peak, f" in {took}")
        with amx.open(folder / "out.fmx") as placed:
            np.testing.assert_array_equal(
                placed["T7"].ravel(), (np.arange(cells) + 7) % 999_983 / 100
            )
    finally:
        shutil.rmtree(folder)


def _show_peak(row: str, work: str, peak: float, took: str) -> None:
    ours = f"{peak:.0f} MB"
    show(row, work, ours + took, "", ours, f"Under {MEMORY_BOUND_MB} MB", peak < MEMORY_BOUND_MB)
