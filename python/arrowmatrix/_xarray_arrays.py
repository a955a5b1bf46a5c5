"""Tables as the arrays behind xarray's variables: views where possible, and else lazy."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from xarray.backends import BackendArray
from xarray.core import indexing

from ._matrix import Matrix
from ._typing import Array, Fill


class _Layers:
    """Evenly spaced arrays as one, for NumPy. It keeps the memory of each of them alive."""

    def __init__(self, layers: list[Array], step: int) -> None:
        self._layers, first = layers, layers[0]
        self.__array_interface__ = {
            "version": 3,
            "typestr": first.dtype.str,
            "data": (first.ctypes.data, True),
            "shape": (*first.shape, len(layers)),
            "strides": (*first.strides, step),
        }


def view(matrix: Matrix, name: str) -> Array | None:
    """A table as a view of the mapping, if it is stored that way."""
    return matrix.get_matrix(name) if name in matrix and matrix._is_view(name) else None


def stacked_view(matrix: Matrix, names: Sequence[str]) -> Array | None:
    """Tables as one view with a further dimension, if they have one type and are evenly spaced."""
    layers = [layer for name in names if (layer := view(matrix, name)) is not None]
    if len(layers) < len(names) or len({layer.dtype for layer in layers}) > 1:
        return None
    steps = set(np.diff([layer.ctypes.data for layer in layers]).tolist()) or {0}
    if len(steps) > 1 or layers[0].dtype.kind not in "iuf":
        return None
    return np.asarray(_Layers(layers, steps.pop()))


def positions(key: indexing.ExplicitIndexer, shape: tuple[int, ...]) -> list[Array]:
    """Any of xarray's keys as an index for each dimension. They broadcast to the result's shape."""
    picked = [np.arange(length)[part] for length, part in zip(shape, key.tuple, strict=True)]
    # Each of these gets an axis of its own, after the axes that vectorized indexes share.
    pointwise = isinstance(key, indexing.VectorizedIndexer)
    own = [isinstance(part, slice) or (not pointwise and np.ndim(part) > 0) for part in key.tuple]
    return [
        np.reshape(index, np.shape(index) + (1,) * sum(own[dim + 1 if own[dim] else 0 :]))
        for dim, index in enumerate(picked)
    ]


def lazily(array: BackendArray) -> Any:
    """The data of a variable that is read when its values are needed, and copied if written."""
    return indexing.CopyOnWriteArray(indexing.LazilyIndexedArray(array))  # type: ignore[arg-type]


class LazyTable(BackendArray):
    """One table, or one skim's periods. It pickles as its file's path and its name."""

    def __init__(self, matrix: Matrix, name: str, periods: list[str] | None, fill: Fill) -> None:
        self._arguments = (matrix, name, periods, fill)
        # One fill serves a whole file, so a number is not forced on its text, nor text on numbers.
        is_text = matrix._read(next(iter(matrix)), 0, 0).dtype == object
        fill = fill if isinstance(fill, str) == is_text else None
        self._flat, self._name, self._fill = matrix, name, fill
        self._layers = periods and [f"{name}__{period}" for period in periods]
        self._matrix = matrix.stack_periods(periods, fill) if periods else matrix
        self.shape = self._matrix.shape
        nowhere = [np.empty(0, int)] * len(self.shape)
        self.dtype = self._gather(nowhere).dtype if self.view is None else self.view.dtype

    def __reduce__(self) -> tuple[Any, ...]:
        return LazyTable, self._arguments

    @cached_property
    def view(self) -> Array | None:
        """All of it as a view of the mapping, if it is stored that way."""
        if self._layers:
            return stacked_view(self._flat, self._layers)
        return view(self._flat, self._name)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Array:
        if self.view is not None:
            if isinstance(key, indexing.BasicIndexer):
                return np.asarray(self.view[key.tuple])
            return np.asarray(self.view[tuple(positions(key, self.shape))])
        values = self._slice(key.tuple) if isinstance(key, indexing.BasicIndexer) else None
        if values is None or (self._fill is not None and pd.isna(values).any()):
            values = self._gather(positions(key, self.shape))
        if not np.can_cast(values.dtype, self.dtype) and self.dtype.kind in "iub":
            raise ValueError(
                f"table {self._name!r} has nulls, which {self.dtype} cannot hold; "
                "give a `fill`, such as NaN"
            )
        return values.astype(self.dtype, copy=False)

    def _gather(self, indexes: list[Array]) -> Array:
        # A scalar result would lose its type if it were null or text.
        shape = np.broadcast_shapes(*(np.shape(index) for index in indexes))
        values = self._matrix.take(self._name, *map(np.atleast_1d, indexes), fill=self._fill)
        return values.reshape(shape)

    def _slice(self, key: tuple[Any, ...]) -> Array | None:
        """Reads bands of rows, which is far quicker than a gather of the same cells."""
        if not any(isinstance(part, slice) for part in key[: self._flat.ndims]):
            return None
        if not self._layers:
            return np.asarray(self._flat[(self._name, *key)])
        wanted = np.array(self._layers, dtype=object)[key[-1]]
        names = np.ravel(wanted).tolist()
        if not names or not all(name in self._flat for name in names):
            return None
        layers = [self._flat[(name, *key[:-1])] for name in names]
        return np.stack(layers, axis=-1) if np.ndim(wanted) else np.asarray(layers[0])
