"""Users' arrays as the tables and lookups of a new matrix."""

import itertools
import math
import sys
from collections.abc import Mapping
from typing import Any

from . import _native
from ._arrays import flatten, pack_attrs


def new_table(
    name: str, values: Any, shape: tuple[int, ...], attrs: Mapping[str, Any] | None = None
) -> tuple[Any, ...]:
    """Values have the matrix's shape, or are flat and in row-major order."""
    if not isinstance(name, str):
        raise TypeError(f"a table's name is text, not {name!r}")
    flat, given = flatten(values)
    if given not in (shape, (math.prod(shape),)):
        raise ValueError(f"table {name!r} has the shape {given}, but the matrix has {shape}")
    return name, flat, pack_attrs(attrs)


def check_frames(matrix: _native.Matrix, tables: Mapping[str, Any]) -> None:
    """Cells are placed by position, so a DataFrame whose labels say otherwise is refused."""
    pandas = sys.modules.get("pandas")
    frames = {n: t for n, t in tables.items() if pandas and isinstance(t, pandas.DataFrame)}
    if pandas is None or not frames:
        return
    orders = [
        (f"lookup {n!r}", d, v) for n, v, dims, index in matrix._lookups() if index for d in dims
    ]
    for name, frame in frames.items():
        labelled = [
            (f"table {name!r}", dim, axis.values)
            for dim, axis in enumerate(frame.axes)
            if not axis.equals(pandas.RangeIndex(len(axis)))
        ]
        for (ours, dim, labels), (theirs, other_dim, known) in itertools.product(labelled, orders):
            if dim == other_dim and list(labels) != list(known) and set(labels) == set(known):
                raise ValueError(
                    f"{ours} has its zones in another order than {theirs}; reindex it first"
                )
        if name == next(iter(frames)):
            orders += labelled


def new_lookups(
    matrix: _native.Matrix,
    lookups: Mapping[str, Any] | None,
    attrs: Mapping[str, Mapping[str, Any]] | None = None,
) -> list[tuple[Any, ...]]:
    """Binds each lookup: to the dimensions given, to its namesake, or to the others that fit."""
    lookups, attrs = lookups or {}, attrs or {}
    refuse_strays("lookup", attrs, lookups)
    parts = []
    for name, given in lookups.items():
        is_pair = isinstance(given, tuple) and len(given) == 2 and _is_sequence(given[1])
        flat, shape = flatten(given[1] if is_pair else given)
        if len(shape) != 1:
            raise ValueError(f"lookup {name!r} has the shape {shape}, but a lookup is flat")
        if is_pair:
            dims = [
                _position(matrix, dim)
                for dim in (given[0] if _is_sequence(given[0]) else [given[0]])
            ]
        elif name in matrix.dims:
            dims = [matrix.dims.index(name)]
        else:
            fitting = [dim for dim, length in enumerate(matrix.shape) if length == shape[0]]
            dims = [dim for dim in fitting if matrix.dims[dim] not in lookups] or fitting
            if not dims:
                raise ValueError(
                    f"lookup {name!r} of length {shape[0]} fits no dimension of {matrix.shape}"
                )
        parts.append((name, flat, dims, pack_attrs(attrs.get(name))))
    return parts


def refuse_strays(what: str, attrs: Mapping[str, Any], known: Mapping[str, Any]) -> None:
    for name in attrs.keys() - known.keys():
        raise KeyError(f"there are attributes for {name!r}, but no such {what}")


def _is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, (str, bytes))


def _position(matrix: _native.Matrix, dim: str | int) -> int:
    if not isinstance(dim, str):
        return range(matrix.ndims)[dim]
    if dim not in matrix.dims:
        raise KeyError(f"no dimension named {dim!r}; the dimensions are {matrix.dims}")
    return matrix.dims.index(dim)
