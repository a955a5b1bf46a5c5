"""Gathered values as pandas objects.

pandas' constructors check what the gather has checked already, and take fifty times as long as a
small gather. So a Series and a MultiIndex are put together from their parts, on the versions of
pandas that the tests cover.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.core.indexes.frozen import FrozenList
from pandas.core.internals import SingleBlockManager

from . import _indexes, _native
from ._typing import Array

_KNOWN_INTERNALS = pd.__version__.split(".")[0] in ("2", "3")
_LEVEL_NAMES = "ijklmnopqrstuvwx"
_POSITION = np.dtype(np.int64)


def indexed(values: Array | dict[str, Array], name: Any, index: Any) -> Any:
    """A DataFrame of several tables' values, or a Series of one's."""
    if isinstance(values, dict):
        return pd.DataFrame(values, index, copy=False)
    if not _KNOWN_INTERNALS or values.dtype.kind not in "iuf":
        return pd.Series(values, index, name=name, copy=False)
    manager = SingleBlockManager.from_array(values, index)
    series = pd.Series._from_mgr(manager, manager.axes)  # type: ignore[attr-defined]
    object.__setattr__(series, "_name", name)
    return series


def unindexed(values: Any, name: Any) -> Any:
    if isinstance(values, dict):
        return pd.DataFrame({table: np.ravel(v) for table, v in values.items()}, copy=False)
    flat = values if type(values) is np.ndarray and values.ndim == 1 else np.ravel(values)
    return indexed(flat, name, pd.RangeIndex(len(flat)))


def level_names(
    attach: bool | Sequence[Hashable], indexes: tuple[Any, ...], count: int
) -> list[Hashable]:
    if not isinstance(attach, (bool, np.bool_)):
        if isinstance(attach, str) or len(attach) != count:
            raise ValueError(f"attach_index is True, False, or a tuple of {count} names")
        return list(attach)
    names: list[Hashable] = list(_LEVEL_NAMES[:count])
    for level, index in enumerate(indexes):
        if isinstance(index, (pd.Series, pd.Index)) and index.name is not None:
            names[level] = index.name
    return names


def index_of_values(indexes: tuple[Any, ...], names: list[Hashable]) -> pd.MultiIndex:
    """The slow way, for indexes that hold values which are in no lookup."""
    prepared, _ = _indexes.prepare(indexes)
    columns = np.broadcast_arrays(*(values for values, _ in prepared))
    arrays = [
        values if labels is None else pd.Categorical.from_codes(values, pd.Index(labels))
        for values, (_, labels) in zip(columns, prepared, strict=True)
    ]
    return pd.MultiIndex.from_arrays(arrays, names=names)


def index_of_codes(
    matrix: _native.Matrix,
    known: dict[Any, pd.MultiIndex],
    levels: list[tuple[Array, str | None]],
    indexes: tuple[Any, ...],
    names: list[Hashable],
) -> pd.MultiIndex:
    """A MultiIndex whose levels are whole dimensions, so that positions are its codes.

    `known` keeps an empty index for each combination of lookups and integer types.
    """
    codes, lookups = zip(*levels, strict=True)
    key = (lookups, *[getattr(index, "dtype", None) for index in indexes])
    template = known.get(key)
    if template is None:
        template = known[key] = _template(matrix, lookups, indexes)
    if not _KNOWN_INTERNALS or len(indexes) < len(codes) or codes[0].dtype == _POSITION:
        return pd.MultiIndex(template.levels, codes, names=names, verify_integrity=False)
    index = object.__new__(pd.MultiIndex)
    vars(index).update(
        vars(template), _codes=FrozenList(codes), _names=names, _cache={}, _id=object()
    )
    return index


def _template(
    matrix: _native.Matrix, lookups: tuple[str | None, ...], indexes: tuple[Any, ...]
) -> pd.MultiIndex:
    labels = {name: values for name, values, _, _ in matrix._lookups()} if any(lookups) else {}
    levels = []
    for dim, (length, lookup) in enumerate(zip(matrix.shape, lookups, strict=True)):
        values = np.arange(length) if lookup is None else labels[lookup]
        given = getattr(indexes[dim], "dtype", _POSITION) if dim < len(indexes) else None
        # Levels take the type of the index that was passed, where that holds them all.
        if isinstance(given, np.dtype) and given.kind in "iu" and values.dtype.kind in "iu":
            narrow = values.astype(given.newbyteorder("="))
            values = narrow if np.array_equal(narrow, values) else values
        levels.append(pd.Index(values))
    return pd.MultiIndex(levels, [[]] * len(levels), verify_integrity=False)
