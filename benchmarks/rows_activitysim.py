"""The ActivitySim extension against stock ActivitySim. Both rows need `activitysim` installed.

BURST  150 skims through the wrappers, for one table of choosers
READY  the time until two workers have skims, and the memory that they take; 826 tables, Linux only
"""

import json
import multiprocessing
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Data, report, show, take_turns

import arrowmatrix as amx

LONG = ["burst", "ready"]
PERIODS = ["EA", "AM", "MD", "PM", "EV"]
REGION_TABLES = 826


def model(folder: Path, skims: Path, **settings: object):
    """The state of a model with nothing but land use and these skims."""
    from activitysim.core import workflow

    import arrowmatrix.activitysim  # noqa: F401  (it leaves OMX to the stock code)

    matrix = amx.open(skims)
    pd.DataFrame({"zone_id": matrix.lookups["zone"]}).to_csv(folder / "land_use.csv", index=False)
    table = {"tablename": "land_use", "filename": "land_use.csv", "index_col": "zone_id"}
    settings["input_table_list"] = [table | {"recode_columns": {"zone_id": "zero-based"}}]
    times = {"periods": [0, 5, 9, 14, 18, 24], "labels": PERIODS}
    network = {"zone_system": 1, "taz_skims": skims.name, "skim_time_periods": times}
    (folder / "settings.yaml").write_text(json.dumps(settings | {"recode_pipeline_columns": True}))
    (folder / "network_los.yaml").write_text(json.dumps(network))
    # With sharrow, stock ActivitySim loads only the skims that some specification names.
    (folder / "spec.csv").write_text("\n".join(matrix))
    state = workflow.State()
    data = (folder, skims.parent.resolve())
    state.initialize_filesystem(folder, configs_dir=folder, data_dir=data, output_dir=folder)
    state.load_settings().get_dataframe("land_use")
    return state


def choosers(zones: int, rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(rows)
    periods = pd.Categorical.from_codes(rng.integers(len(PERIODS), size=rows), PERIODS)
    origins, destinations = rng.integers(zones, size=(2, rows))
    return pd.DataFrame({"o": origins.astype(np.int32), "d": destinations, "t": periods})


def timed_skims(path: Path) -> list[str]:
    matrix = amx.open(path)
    skims = dict.fromkeys(name.partition("__")[0] for name in matrix)
    return [skim for skim in skims if all(f"{skim}__{period}" in matrix for period in PERIODS)]


def burst(skim_dict, trips: pd.DataFrame, names: list[str]) -> list[pd.Series]:
    """As a mode choice does: each skim for the way out, then for the way back."""
    ways = [skim_dict.wrap_3d(*way, "t").set_df(trips) for way in ("od", "do")]
    return [way[name] for name in names for way in ways]


def race_burst(data: Data) -> None:
    paths = {"ours": data.converted(".activitysim.fmx", activitysim=PERIODS), "stock": data.omx}
    with tempfile.TemporaryDirectory() as folder:
        dicts = {
            name: model(Path(folder), path).get_injectable("skim_dict")
            for name, path in paths.items()
        }
    names = np.resize(timed_skims(data.omx), 75).tolist()
    for rows, rounds, target in [(1_000, 11, 20), (100_000, 3, 10)]:
        trips = choosers(data.zones, rows)
        ours, stock = (burst(skims, trips, names[:3]) for skims in dicts.values())
        assert all(map(pd.Series.equals, ours, stock))
        contenders = {
            name: lambda skims=skims, trips=trips: burst(skims, trips, names)
            for name, skims in dicts.items()
        }
        report("BURST", f"150 skims, {rows:,} rows", take_turns(contenders, rounds), target)


def region(data: Data) -> Data:
    """The tables repeated under new names, which is far quicker than generating that many."""
    import h5py

    large = replace(data, tables=REGION_TABLES, style=f"{data.style}-repeated")
    if not large.path(".omx").exists():
        with h5py.File(data.omx) as source, h5py.File(large.path(".partial"), "w") as copy:
            copy.attrs.update(source.attrs)
            source.copy("lookup", copy)
            source.copy("data/DIST", copy.create_group("data"))
            skims = timed_skims(data.omx)
            for number in range((REGION_TABLES - 1) // len(PERIODS)):
                skim = skims[number % len(skims)]
                for period in PERIODS:
                    source.copy(f"data/{skim}__{period}", copy["data"], f"{skim}{number}__{period}")
        large.path(".partial").rename(large.path(".omx"))
    return large


def race_ready(data: Data) -> None:
    large = region(data)
    paths = {"ours": large.converted(".activitysim.fmx", activitysim=PERIODS), "stock": large.omx}
    for sharrow in ("", "require"):
        seconds, megabytes = {}, {}
        for name, path in paths.items():
            printed = subprocess.check_output([sys.executable, __file__, path, sharrow], text=True)
            seconds[name], megabytes[name] = json.loads(printed.splitlines()[-1])
        work = f"two workers, {REGION_TABLES} tables{', sharrow' if sharrow else ''}"
        report("READY", f"Time until skims are ready: {work}", seconds, 100)
        share = megabytes["ours"] / megabytes["stock"]
        ours, stock = f"{megabytes['ours']:,.0f} MB", f"stock: {megabytes['stock']:,.0f} MB"
        show("READY", f"Memory: {work}", ours, stock, f"{share:.1%}", "under 5%", share < 0.05)


def unshareable_megabytes(pid: int | str) -> float:
    """A process's share of the memory that no file backs, shared buffers included."""
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return sum(map(int, re.findall(r"Pss_(?:Anon|Shmem):\s+(\d+)", text))) * 1024 / 1e6


def start_workers(skims: Path, sharrow: str) -> tuple[float, float]:
    """Takes the steps of `activitysim run` with two workers, which then read from every skim.

    Returns the seconds until both had their skims, and the memory that all three processes gained.
    """
    forking = multiprocessing.get_context("fork")
    stage = forking.Barrier(3, timeout=3600)
    names, trips = timed_skims(skims), choosers(amx.open(skims).shape[0], 10_000)

    def work() -> None:
        try:
            # A worker starts with none of its parent's objects, and reads the files' description.
            for name in ("network_los_preload", "skim_dataset"):
                if name in state:
                    parents.append(state.get(name))
                    state.drop(name)
            skim_dict = state.get_injectable("skim_dict")
            stage.wait()
            for name in names:
                burst(skim_dict, trips, [name])
            stage.wait()
            stage.wait()
        except BaseException:
            stage.abort()
            raise

    with tempfile.TemporaryDirectory() as folder:
        state, parents = model(Path(folder), skims, multiprocess=True, sharrow=sharrow or False), []
        before, start = unshareable_megabytes("self"), time.perf_counter()
        if sharrow:
            state.get_injectable("skim_dataset")
        else:
            network = state.get_injectable("network_los_preload")
            buffers = network.allocate_shared_skim_buffers()
            network.load_shared_data(buffers)
            state.add_injectable("data_buffers", buffers)
        workers = [forking.Process(target=work) for _ in range(2)]
        for worker in workers:
            worker.start()
        stage.wait()
        seconds = time.perf_counter() - start
        stage.wait()
        after = sum(map(unshareable_megabytes, ["self", *(worker.pid for worker in workers)]))
        stage.wait()
        for worker in workers:
            worker.join()
    return seconds, after - before


if __name__ == "__main__":
    print(json.dumps(start_workers(Path(sys.argv[1]), sys.argv[2])))
