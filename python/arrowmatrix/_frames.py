"""Gathered values as pandas objects.

pandas' constructors check what the gather has checked already, and take fifty times as long as a
small gather. So a Series and a MultiIndex are put together from their parts, on the versions of
pandas that the tests cover.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas._libs.internals import BlockPlacement
from pandas.core.indexes.frozen import FrozenList
from pandas.core.internals import SingleBlockManager, blocks

from . import _indexes, _native
from ._typing import Array

_KNOWN_INTERNALS = pd.__version__.split(".")[0] in ("2", "3")
_LEVEL_NAMES = "ijklmnopqrstuvwx"
_POSITION = np.dtype(np.int64)
_BLANK = dict(vars(pd.MultiIndex([[]], [[]])))


def indexed(values: Array | dict[str, Array], name: Any, index: Any) -> Any:
    """A DataFrame of several tables' values, or a Series of one's."""
    if isinstance(values, dict):
        return pd.DataFrame(values, index, copy=False)
    if not _KNOWN_INTERNALS or values.dtype.kind not in "iuf":
        return pd.Series(values, index, name=name, copy=False)
    block = blocks.NumpyBlock(values, BlockPlacement(slice(0, len(values))), 1)
    manager = SingleBlockManager(block, index)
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


class Levels:
    """Builds the MultiIndexes of one matrix, with the positions of a gather as their codes."""

    def __init__(self, matrix: _native.Matrix) -> None:
        self._shape = matrix.shape
        self._lookups = {name: values for name, values, _, _ in matrix._lookups()}
        self._known: dict[Any, tuple[Array, Array]] = {}

    def index(
        self,
        levels: list[tuple[Array, str | None]],
        indexes: tuple[Any, ...],
        names: list[Hashable],
    ) -> pd.MultiIndex:
        all_codes: list[Any] = []
        all_labels: list[Any] = []
        for dim, (codes, lookup) in enumerate(levels):
            key = (
                dim,
                lookup,
                getattr(indexes[dim], "dtype", _POSITION) if dim < len(indexes) else None,
            )
            labels, ranks = self._known.get(key) or self._known.setdefault(key, self._labels(*key))
            used = labels.take(_native.squeeze_codes(codes, ranks))
            quick = _KNOWN_INTERNALS and used.dtype.kind in "iuf"
            all_labels.append(pd.Index._simple_new(used) if quick else pd.Index(used))  # type: ignore[attr-defined]
            all_codes.append(codes)
        if not _KNOWN_INTERNALS:
            return pd.MultiIndex(all_labels, all_codes, names=names, verify_integrity=False)
        index = object.__new__(pd.MultiIndex)
        parts = vars(index)
        parts.update(_BLANK)
        parts["_levels"], parts["_codes"] = FrozenList(all_labels), FrozenList(all_codes)
        parts["_names"], parts["_cache"], parts["_id"] = names, {}, object()
        return index

    def _labels(self, dim: int, lookup: str | None, given: Any) -> tuple[Array, Array]:
        """A dimension's sorted labels, in the integer type that was passed if that holds them
        all, and each position's rank among them."""
        labels = np.arange(self._shape[dim]) if lookup is None else self._lookups[lookup]
        if isinstance(given, np.dtype) and given.kind in "iu" and labels.dtype.kind in "iu":
            narrow = labels.astype(given.newbyteorder("="))
            labels = narrow if np.array_equal(narrow, labels) else labels
        ordered, ranks = np.unique(labels, return_inverse=True)
        return ordered, ranks.astype(np.int64)
