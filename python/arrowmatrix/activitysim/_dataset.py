"""Skims for a model that runs with sharrow: ActivitySim's `skim_dataset`, over mapped files.

Compiled flows index these arrays by position and check no bounds. So every array has exactly the
model's zones and periods, in the model's order, whatever the files hold.
"""

import re
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from activitysim.core import los
from activitysim.core.input import read_input_file
from activitysim.core.skim_dataset import load_sparse_maz_skims
from xarray.backends import BackendArray
from xarray.core import indexing

from .._typing import Array
from .._xarray_arrays import lazily, positions, stacked_view, view
from ._files import SkimFiles, logger

DIMS = ("otaz", "dtaz", "time_period")


def load_dataset(state: Any, network: Any, files: SkimFiles) -> xr.Dataset:
    """A float32 variable for each skim: a view of the mapping if it can be, and else lazy."""
    land_use = state.get_dataframe("land_use")
    one_zone = network.zone_system == los.ONE_ZONE
    zones = land_use if one_zone else state.get_dataframe("land_use_taz")
    places = files.positions(zones).to_numpy()

    variables, lazy = {}, []
    for name, tables in _skims(files, state.settings.omx_ignore_patterns).items():
        data = _mapped(files, tables, places)
        if data is None:
            data = lazily(_LoadedOnUse(files, name, tables, places))
            lazy.append(name)
        variables[name] = xr.Variable(DIMS[: len(data.shape)], data)
    if lazy:
        logger.warning(
            "%d of %d skims, such as %s, cannot be mapped for sharrow, so each process loads "
            "those that it uses. Plain Feather from `amx convert --activitysim %s`, with the "
            "model's zones in order, maps every skim that has all the periods.",
            *(len(lazy), len(variables), lazy[0], ",".join(files.periods)),
        )

    dataset = xr.Dataset(variables, {"time_period": files.periods})
    if one_zone:
        attrs = {"preprocessed": "zero-based-contiguous"}
        return dataset.assign_coords({dim: (dim, zones.index.values, attrs) for dim in DIMS[:2]})
    ids = np.asarray(zones.get(f"_original_{zones.index.name}", zones.index))
    return _with_microzones(state, network, dataset.assign_coords(otaz=ids, dtaz=ids), land_use)


def _skims(files: SkimFiles, ignored: list[str]) -> dict[str, str | list[str | None]]:
    """Each skim's table, or its table for each period."""

    def kept(table: str | None) -> str | None:
        return None if table is None or any(re.match(rule, table) for rule in ignored) else table

    skims: dict[str, str | list[str | None]] = {
        key: table for key, table in files.omx_keys.items() if isinstance(key, str) and kept(table)
    }
    incomplete = []
    for name, own in files.timed.items():
        tables = [kept(own.get(period)) for period in files.periods]
        if not any(tables):
            continue
        if name in skims:
            raise ValueError(
                f"{files.label} has {name!r} both with and without periods, which sharrow cannot "
                f"use; add '^{name}$' or '^{name}__' to omx_ignore_patterns in settings.yaml"
            )
        skims[name] = tables
        if not all(tables):
            incomplete.append(name)
    if incomplete:
        logger.warning("under sharrow, the periods that these skims lack are zero: %s", incomplete)
    return skims


def _mapped(files: SkimFiles, tables: str | list[str | None], places: Array) -> Any:
    """The skim as a view, which needs the model's zones to be one run of the files' zones."""
    if isinstance(tables, str):
        whole = view(files.matrix, tables)
    else:
        present = [table for table in tables if table]
        whole = stacked_view(files.matrix, present) if present == tables else None
    if whole is None or whole.dtype != np.float32 or (np.diff(places) != 1).any():
        return None
    run = slice(places[0], places[-1] + 1)
    return whole[run, run]


class _LoadedOnUse(BackendArray):
    """A skim that is loaded, and then kept, when a flow first asks for all of it.

    Until then, lookups from outside flows gather their cells from the files.
    """

    def __init__(
        self, files: SkimFiles, name: str, tables: str | list[str | None], places: Array
    ) -> None:
        self._matrix, self._name, self._places = files.matrix, name, places
        self._loaded: Array | None = None
        self.shape: tuple[int, ...] = (len(places), len(places))
        self.dtype = np.dtype(np.float32)
        self._tables: list[str | None]
        if isinstance(tables, str):
            self._tables, self._source = [tables], files.matrix
        else:
            self._tables, self.shape = tables, (*self.shape, len(tables))
            self._source = files.matrix.select(filter(None, tables)).stack_periods(files.periods, 0)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_LoadedOnUse":
        return self

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Array:
        if all(isinstance(part, slice) for part in key.tuple):
            return np.asarray(self._load()[key.tuple])
        indexes = positions(key, self.shape)
        if self._loaded is not None:
            return np.asarray(self._loaded[tuple(indexes)])
        origins, destinations = (self._places[index] for index in indexes[:2])
        values = self._source.take(self._name, origins, destinations, *indexes[2:])
        return np.asarray(values, self.dtype)

    def _load(self) -> Array:
        if self._loaded is None:
            # Period by period, as in a mapped file, so that one compiled flow serves both. The
            # pages of a lacking period are never written, and take no memory.
            layers = np.zeros((len(self._tables), *self.shape[:2]), self.dtype)
            every_zone = np.array_equal(self._places, np.arange(self._matrix.shape[0]))
            for layer, table in zip(layers, self._tables, strict=True):
                if table is not None:
                    values = self._matrix.get_matrix(table)
                    layer[...] = values if every_zone else values[np.ix_(*[self._places] * 2)]
            layers.flags.writeable = False
            self._loaded = layers[0] if len(self.shape) == 2 else np.moveaxis(layers, 0, -1)
        return self._loaded


def _with_microzones(state: Any, network: Any, dataset: xr.Dataset, land_use: Any) -> xr.Dataset:
    find = partial(
        state.filesystem.get_data_file_path, alternative_suffixes=(".csv.gz", ".parquet")
    )
    maz_file = network.setting("maz")
    strays = np.setdiff1d(read_input_file(find(maz_file, mandatory=True))["TAZ"], dataset["otaz"])
    if strays.size:
        raise ValueError(f"{maz_file} has TAZs that land_use_taz lacks: {strays[:5].tolist()}")
    originals = land_use.get(f"_original_{land_use.index.name}")
    blended: xr.Dataset = load_sparse_maz_skims(
        dataset,
        land_use.index,
        None if originals is None else dict(zip(originals, land_use.index, strict=True)),
        zone_system=network.zone_system,
        maz2taz_file_name=maz_file,
        maz_to_maz_tables=network.setting("maz_to_maz.tables"),
        max_blend_distance=network.setting("maz_to_maz.max_blend_distance", default={}),
        data_file_resolver=find,
    )
    return blended
