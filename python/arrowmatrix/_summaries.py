"""Statistics and district summaries."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._arrays import series_values

if TYPE_CHECKING:
    import pandas as pd

Names = str | Iterable[str] | None
# The arguments of `_native.Summary` that follow the matrix.
Plan = tuple[Any, ...]

_TASKS_PER_THREAD = 4
# pandas turns a column of integers and floats into floats, which hold none larger exactly.
_LARGEST_EXACT = 2**53


class Summaries(_native.Matrix):
    """The summaries of `Matrix`. All leave out NaN, nulls and a table's declared `NA`."""

    def stats(self, names: Names = None, *, client: Any = None) -> pd.DataFrame:
        """A row for each table, with its `min`, `max`, `mean`, `sum`, `zeros` and `missing`.

        By default, the tables are all those of numbers or booleans. With a `dask.distributed`
        client, its workers do the reading.
        """
        import pandas as pd

        plan: Plan = (_listed(names), [], None, None, None)
        summary = _native.Summary(self, *plan)
        rows = summary.stats(_partials(client, self, plan, summary.parts))
        columns = ["table", "min", "max", "mean", "sum", "zeros", "missing"]
        frame = pd.DataFrame(rows, columns=columns)
        for n, column in enumerate(columns):
            if any(isinstance(row[n], int) and abs(row[n]) > _LARGEST_EXACT for row in rows):
                frame[column] = pd.Series([row[n] for row in rows], dtype=object)
        return frame.set_index("table")

    def aggregate(
        self,
        names: Names = None,
        by: Any = None,
        how: str | Iterable[str] = "sum",
        *,
        weights: str | None = None,
        map_from: str | None = None,
        client: Any = None,
    ) -> pd.DataFrame:
        """Summarises tables by district: `sum`, `mean`, `min`, `max` or `count`, or a list.

        `by` is a lookup's name; a dict, a Series or a text file's `Path` that maps zones (labels
        of the lookup `map_from`) to districts; or an array with a district for each position.
        A tuple gives one of those, or None, for each dimension. `weights` names the table that
        weights the mean. With a `dask.distributed` client, its workers do the reading.

        One name and one `how` give a frame of districts by districts. Otherwise there is a row
        for each pair, and a column for each name, each `how`, or both.
        """
        if isinstance(by, tuple):
            if len(by) > self.ndims:
                raise ValueError(f"by has {len(by)} entries, for {self.ndims} dimensions")
            groups = [(dim, _districts(one)) for dim, one in enumerate(by) if one is not None]
        else:
            groups = [] if by is None else [(None, _districts(by))]  # type: ignore[list-item]
        if not groups:
            raise TypeError("give the districts with by=: a lookup's name, a mapping or an array")
        result = self._summarise(names, how, (groups, None, map_from, weights), client)
        if result.ndim == 2:
            return result  # type: ignore[no-any-return]
        return result.to_frame() if self.ndims == 1 else _unstack(result)

    def totals(
        self,
        names: Names = None,
        along: str | int = 0,
        how: str | Iterable[str] = "sum",
        *,
        weights: str | None = None,
        client: Any = None,
    ) -> Any:
        """Row totals, or with `along="destination"` column totals, labelled by zone.

        One name and one `how` give a Series, and lists a DataFrame, as in `aggregate`.
        """
        if isinstance(along, str) and along not in self.dims:
            raise KeyError(f"no dimension named {along!r}; the dimensions are {self.dims}")
        dim = self.dims.index(along) if isinstance(along, str) else range(self.ndims)[along]
        return self._summarise(names, how, ([], dim, None, weights), client)

    def _summarise(self, names: Names, how: str | Iterable[str], rest: Plan, client: Any) -> Any:
        """A row for each group: a Series for one name and one `how`, or else a DataFrame."""
        import pandas as pd

        plan: Plan = (_listed(names), *rest)
        hows = _listed(how) or []
        summary = _native.Summary(self, *plan)
        result = summary.aggregate(hows, _partials(client, self, plan, summary.parts))
        results = result.list_matrices()
        columns = {name: _values(result, name, one) for name, one in zip(results, cycle(hows))}
        frame = pd.DataFrame(columns, index=_index(result))
        tables = (
            [name.rpartition("_")[0] for name in results[:: len(hows)]] if hows[1:] else results
        )
        if isinstance(how, str):
            return frame[names] if isinstance(names, str) else frame
        if isinstance(names, str):
            return frame.set_axis(hows, axis=1)
        return frame.set_axis(pd.MultiIndex.from_product([tables, hows]), axis=1)


def _listed(names: Names) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else list(names)


def _districts(by: Any) -> Any:
    import pandas as pd

    if isinstance(by, (str, os.PathLike)):
        return by
    if isinstance(by, Mapping):
        by = pd.Series(dict(by))
    if isinstance(by, pd.Series):
        return ("district", series_values(by.index), series_values(by))
    return ("district", series_values(pd.Series(by)))


def _values(result: _native.Matrix, name: str, how: str) -> Any:
    """The least or greatest of no integers is null, and the others then stay integers."""
    import pandas as pd
    import pyarrow as pa

    if how in ("min", "max") and "int" in (stored := result._storage(name)[0]):
        cells = tuple(np.indices(result.shape).reshape(result.ndims, -1))
        column = pa.array(result._gather(True, [name], cells, None, None, None, None)[name])
        if column.null_count:
            return pd.array(column.to_pylist(), "UInt64" if stored == "uint64" else "Int64")
    return result._read(name, 0, math.prod(result.shape))


def _index(result: _native.Matrix) -> pd.Index[Any]:
    import pandas as pd

    def labels(dim: int) -> Any:
        bound = (values for _, values, dims, _ in lookups if dim in dims)
        return next((v for v in bound if pd.Index(v).is_unique), range(result.shape[dim]))

    lookups = result._lookups()
    levels = [pd.Index(labels(dim), name=name) for dim, name in enumerate(result.dims)]
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_product(levels)


def _unstack(series: pd.Series[Any]) -> pd.DataFrame:
    """The first level down and the others across, each in its own order."""
    import pandas as pd

    index: Any = series.index
    rows, columns = index.unique(0), index.droplevel(0).unique()
    wide = {n: series.array[n :: len(columns)] for n in range(len(columns))}
    return pd.DataFrame(wide, index=rows).set_axis(columns, axis=1)


def _reduce(matrix: _native.Matrix, plan: Plan, start: int, stop: int) -> bytes:
    return _native.Summary(matrix, *plan).partials(start, stop)


def _partials(client: Any, matrix: _native.Matrix, plan: Plan, parts: int) -> list[bytes] | None:
    """What a cluster's workers make of the parts. A matrix travels as its path."""
    if client is None:
        return None
    threads = max(1, sum(client.nthreads().values()))
    size = max(1, math.ceil(parts / (threads * _TASKS_PER_THREAD)))
    starts = range(0, parts, size)
    stops = [min(start + size, parts) for start in starts]
    work = partial(_reduce, matrix, plan)
    return list(client.gather(client.map(work, starts, stops, key="amx-summary", pure=False)))
