"""Users' arrays as the tables and lookups of a new matrix."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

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


def check_frames(
    matrix: _native.Matrix,
    tables: Mapping[str, Any],
    first: dict[int, tuple[str, list[str]]] | None = None,
) -> None:
    """Cells are placed by position, so a table whose own labels say otherwise is refused.

    `first` remembers, for each dimension, the first table that had labels there.
    """
    first = {} if first is None else first
    labelled = {name: labels for name, table in tables.items() if (labels := _labels(table))}
    if not labelled:
        return
    indexes = [(name, _as_text(v), dims) for name, v, dims, index in matrix._lookups() if index]
    for name, labels in labelled.items():
        dims = tuple(getattr(tables[name], "dims", ()))
        if dims != matrix.dims and set(dims) == set(matrix.dims):
            raise ValueError(f"table {name!r} has the dimensions {dims}; transpose it first")
        for dim, ours in labels.items():
            known = {f"lookup {n!r}": values for n, values, bound in indexes if dim in bound}
            other, theirs = first.get(dim, (name, ours))
            known = known or {f"table {other!r}": theirs}
            if (
                dim == 1
                and not indexes
                and ours != labels.get(0)
                and set(ours) == set(labels.get(0, ()))
            ):
                known = {"its own rows": labels[0]}
            if ours not in known.values():
                raise ValueError(
                    f"table {name!r} has other zones or another order than {next(iter(known))}; "
                    "reindex it, or pass its bare values"
                )
        first |= {dim: (name, ours) for dim, ours in labels.items() if dim not in first}


def _labels(table: Any) -> dict[int, list[str]]:
    """The labels of a pandas or xarray object, for each dimension that has more than positions."""
    if hasattr(table, "indexes") and hasattr(table, "dims"):
        axes = [table.indexes.get(dim, ()) for dim in table.dims]
    else:
        axes = getattr(table, "axes", [])
    if len(axes) == 1 and getattr(axes[0], "nlevels", 1) > 1:
        raise ValueError("a Series with a MultiIndex is a long table; use `from_dataframe`")
    return {d: _as_text(axis) for d, axis in enumerate(axes) if list(axis) != [*range(len(axis))]}


def _as_text(labels: Any) -> list[str]:
    """A CSV's header gives text, where its first column gives numbers."""
    return [str(label).removesuffix(".0") for label in labels.tolist()]


def new_lookups(
    matrix: _native.Matrix,
    lookups: Mapping[str, Any] | None,
    attrs: Mapping[str, Mapping[str, Any]] | None = None,
) -> list[tuple[Any, ...]]:
    """Binds each lookup: to the dimensions given, to its namesake, or to the others that fit."""
    lookups, attrs = lookups or {}, attrs or {}
    refuse_strays("lookup", attrs, lookups)
    parts, known = [], {name: values for name, values, _, _ in matrix._lookups()}
    for name, given in lookups.items():
        is_pair = _is_pair(given)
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
            dims = [0, 1] if dims[:2] == [0, 1] else dims
            if not dims:
                raise ValueError(
                    f"lookup {name!r} of length {shape[0]} fits no dimension of {matrix.shape}"
                )
        _check_order(name, given[1] if is_pair else given, {**known, **lookups})
        parts.append((name, flat, dims, pack_attrs(attrs.get(name))))
    return parts


def _check_order(name: str, values: Any, others: Mapping[str, Any]) -> None:
    """Refuses a Series whose index holds another lookup's zones in another order."""
    if not (ours := _labels(values).get(0)):
        return
    for other, given in others.items():
        theirs = _as_text(np.asarray(given[1] if _is_pair(given) else given))
        if other != name and ours != theirs and sorted(ours) == sorted(theirs):
            raise ValueError(f"lookup {name!r} is indexed in another order than {other!r}")


def _is_pair(given: Any) -> bool:
    return isinstance(given, tuple) and len(given) == 2 and _is_sequence(given[1])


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
