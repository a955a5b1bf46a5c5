"""A matrix's variables and coordinates, and the engine behind `xarray.open_dataset`."""

import os
from collections.abc import Collection, Iterable
from typing import Any

import xarray as xr
from xarray.backends import BackendEntrypoint
from xarray.core import indexing

from . import _files
from ._matrix import Matrix, _names
from ._typing import Fill
from ._xarray_arrays import LazyTable, lazily


class Backend(BackendEntrypoint):
    """`xarray.open_dataset("skims.fmx")`, with the `periods` and `fill` of `to_xarray`."""

    description = "Zone-to-zone matrices (skims) in Feather (.fmx) or Parquet (.pmx)"

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        is_path = isinstance(filename_or_obj, (str, os.PathLike))
        return is_path and os.path.splitext(filename_or_obj)[1].lower() in (".fmx", ".pmx")

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        periods: Iterable[str] | None = None,
        fill: Fill = None,
    ) -> xr.Dataset:
        with _files.open(filename_or_obj) as matrix:
            return dataset(matrix, periods, fill, False, _names(drop_variables or ()))


def dataset(
    matrix: Matrix,
    periods: Iterable[str] | None,
    fill: Fill,
    views: bool,
    dropped: Collection[str] = (),
) -> xr.Dataset:
    """Without `views`, every variable is lazy, so that Dask does not put its cells in a task."""
    if gone := [name for name in dropped if name in matrix]:
        matrix = matrix.drop(gone)
    periods = None if periods is None else _names(periods)
    whole = matrix if periods is None else matrix.stack_periods(periods, fill)
    coords = {name: values for name, values in _coordinates(whole).items() if name not in dropped}
    variables = {}
    for name in whole:
        if name in dropped:
            continue
        if name in coords or name in whole.dims:
            raise ValueError(f"table {name!r} has the name of a coordinate; rename or drop it")
        # Each variable has a handle of its own, which outlives the matrix's.
        layers = [f"{name}__{period}" for period in periods or () if f"{name}__{period}" in matrix]
        table = LazyTable(matrix.select(layers or name), name, periods if layers else None, fill)
        data: Any
        if not views:
            data = indexing.LazilyIndexedArray(table)
        else:
            data = lazily(table) if table.view is None else table.view
        home = whole if layers else matrix
        attrs = home.table_attrs(name)
        attrs.pop("ARROWMATRIX_PERIODS", None)
        variables[name] = xr.Variable(home.dims, data, attrs)
    return xr.Dataset(variables, coords, matrix.attrs)


def _coordinates(matrix: Matrix) -> dict[str, xr.Variable]:
    """A dimension's first index takes its name, and each other lookup is `DIMENSION_LOOKUP`."""
    coords = {}
    for name, values, dims, is_index in matrix._lookups():
        attrs = matrix.lookup_attrs(name)
        if not dims and name not in matrix and name not in matrix.dims:
            coords[name] = xr.Variable(name, values, attrs)
        for dim in (matrix.dims[position] for position in dims):
            first = is_index and dim not in coords
            coords[dim if first else f"{dim}_{name}"] = xr.Variable(dim, values, attrs)
    return coords
