"""A matrix as a long table, and a frame as a matrix."""

import math
from collections.abc import Sequence
from typing import Any

from . import _native
from ._arrays import series_values


class LongTables(_native.Matrix):
    """The Arrow stream of `Matrix`."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """The matrix as a long table: a column of labels for each dimension, then the tables.

        DuckDB, Polars and pyarrow read it directly. Every table is read, so `select` those that a
        query needs from a compressed file.
        """
        return _native.stream_rows(self)


def from_dataframe(
    frame: Any, shape: Sequence[int] | None, options: dict[str, Any]
) -> _native.Matrix:
    """The matrix of a frame. The keywords that concern reading are taken out of `options`."""
    import pandas as pd

    if isinstance(frame, pd.Series):
        frame = frame.to_frame()
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"expected a pandas DataFrame, not {type(frame).__name__}")
    columns = [(str(name), series_values(column)) for name, column in frame.items()]
    if options.get("index") is None:
        if not isinstance(frame.index, pd.MultiIndex):
            return _in_order(columns, len(frame), shape)
        columns = _levels(frame.index, shape, options) + columns
    matrix = _native.place_rows(columns, options)
    if shape is not None and matrix.shape != tuple(shape):
        raise ValueError(
            f"the labels give the shape {matrix.shape}, not {tuple(shape)}; "
            "give the zones with zones=, or each level's labels with order="
        )
    return matrix


def _in_order(
    columns: list[tuple[str, Any]], rows: int, shape: Sequence[int] | None
) -> _native.Matrix:
    if shape is None:
        raise ValueError(
            "the frame has no MultiIndex, so give its shape=, or name its label columns with index="
        )
    if math.prod(shape) != rows:
        raise ValueError(
            f"the shape {tuple(shape)} has {math.prod(shape)} cells, but the frame has {rows} rows"
        )
    if len(dict(columns)) < len(columns):
        raise ValueError("the frame has duplicate column names")
    empty = _native.build(list(shape), None, {})
    return empty._assign([(name, values, {}) for name, values in columns], [])


def _levels(
    index: Any, shape: Sequence[int] | None, options: dict[str, Any]
) -> list[tuple[str, Any]]:
    """The levels as columns. `options` learns their names, and what is known of their order."""
    import pandas as pd

    usual = _native.build([1] * index.nlevels, None, {}).dims
    names = [usual[n] if name is None else str(name) for n, name in enumerate(index.names)]
    levels = index.remove_unused_levels().levels
    order = dict(options.get("order") or {})
    free = range(0 if options.get("zones") is None else 2, index.nlevels)
    if shape is not None and len(shape) == index.nlevels:
        # Labels too few for the shape, and all within it, are positions if a 0 shows it.
        sparse = [n for n in free if len(levels[n]) != shape[n]]
        zones = [n for n in free if n < 2] if sparse and sparse[0] < 2 else []
        for dims in (zones, *([n] for n in sparse if n >= 2)):
            within = all(levels[n].isin(range(shape[n])).all() for n in dims)
            if within and any(0 in levels[n] for n in dims):
                order = {names[n]: range(shape[n]) for n in dims} | order
    for n in free:
        if isinstance(levels[n], pd.CategoricalIndex) and n >= 2:
            order.setdefault(names[n], levels[n].categories)
    options.update(index=names, order=order)
    return [(name, series_values(index.get_level_values(n))) for n, name in enumerate(names)]
