"""The files that `taz_skims` names: their skims, and where the model's zones are in them."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from .. import _files, _native
from .._matrix import Matrix
from .._typing import Array

logger = logging.getLogger("activitysim.arrowmatrix")

# A skim with no period, or a skim and a period.
Key: TypeAlias = str | tuple[str, str]


class SkimFiles:
    """The open files. It stands in for ActivitySim's `SkimInfo`, and has its field names."""

    dtype_name = "float32"

    def __init__(self, paths: Sequence[Path], periods: Sequence[str]) -> None:
        self.label = ", ".join(path.name for path in paths)
        self.periods = list(dict.fromkeys(periods))
        self.matrix = _combined(paths)
        self.omx_shape = self.matrix.shape
        if len(self.omx_shape) != 2 or self.omx_shape[0] != self.omx_shape[1]:
            raise ValueError(f"{self.label}: skims are square, but the shape is {self.omx_shape}")
        self.offset_map = self._zone_ids()

        self.omx_keys: dict[Key, str] = {}
        self.timed: dict[str, dict[str, str]] = {}
        for table in self.matrix:
            skim, separator, period = table.partition("__")
            if not separator:
                self.omx_keys[table] = table
            elif period in self.periods:
                self.omx_keys[skim, period] = self.timed.setdefault(skim, {})[period] = table
            else:
                logger.warning("%s is left out, as the model has no period %r", table, period)
        self.block_offsets = {key: offset for offset, key in enumerate(self.omx_keys)}
        self.base_keys = tuple(
            dict.fromkeys(name.split("__")[0] for name in self.omx_keys.values())
        )

    def _zone_ids(self) -> Array | None:
        """The one numbering of the zones. Lookups of districts or names are passed over."""
        bound = [lookup for lookup in self.matrix._lookups() if lookup[2]]
        ids = {
            name: values.astype(np.int64)
            for name, values, _, is_index in bound
            if is_index and values.dtype.kind in "iuf"
        }
        if not bound:
            return None
        if len({values.tobytes() for values in ids.values()}) != 1:
            names = list(ids) or [lookup[0] for lookup in bound]
            problem = "number the zones differently" if ids else "hold no distinct zone numbers"
            raise ValueError(
                f"{self.label}: the lookups {names} {problem}; "
                "write the skims with one lookup of zone numbers"
            )
        return next(iter(ids.values()))

    def positions(self, zones: pd.DataFrame) -> "pd.Series[Any]":
        """For each row of a table of zones, the zone's position in the files.

        The index is the table's, which ActivitySim may have recoded to start at zero.
        """
        ids = np.asarray(zones.get(f"_original_{zones.index.name}", zones.index))
        count = self.omx_shape[0]
        if self.offset_map is not None:
            known = self.offset_map
        else:
            known = np.sort(ids) if len(ids) == count else np.arange(1, count + 1)
        found = pd.Index(known).get_indexer(pd.Index(ids))
        if (found < 0).any():
            basis = f"its zones are 1 to {count}" if self.offset_map is None else "see `amx info`"
            raise ValueError(
                f"{self.label} lacks {np.count_nonzero(found < 0)} of the model's zones, "
                f"such as {ids[found < 0][:5].tolist()}; {basis}"
            )
        return pd.Series(found, zones.index)


def _combined(paths: Sequence[Path]) -> Matrix:
    """One flat matrix. As in ActivitySim, the last file with a table supplies it."""
    parts: list[tuple[str, _native.Matrix]] = []
    homes: dict[str, Path] = {}
    for path in reversed(paths):
        matrix = _files.open(path)
        if matrix.ndims == 3:
            matrix = matrix.flatten_periods()
        if repeated := [name for name in matrix if name in homes]:
            for name in repeated:
                logger.warning("%s is also in %s, but is read from %s", name, path, homes[name])
            matrix = matrix.drop(repeated)
        homes.update(dict.fromkeys(matrix, path))
        parts.insert(0, (str(path), matrix))
    return Matrix._wrap(_native.combine(parts), (_combined, (paths,)))
