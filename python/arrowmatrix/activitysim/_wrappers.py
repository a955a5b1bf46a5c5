"""The `od_skims` and `odt_skims` of a model's expressions.

A model reads about 150 skims in a row for the same choosers. These wrappers locate the rows once,
and keep the cells for as long as the choosers' columns hold the same values.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from activitysim.core.skim_dictionary import Skim3dWrapper, SkimWrapper

from .._frames import indexed
from .._native import Cells
from ._files import Key

if TYPE_CHECKING:
    from ._skims import Skims


class _Snapshot:
    """A copy of a column. pandas gives no sign of a write in place, so only a comparison can tell.

    Comparing bytes takes a small part of the time of a gather.
    """

    def __init__(self, column: Any) -> None:
        self._dtype, self._coded = column.dtype, isinstance(column, pd.Categorical)
        values = np.asarray(column.codes if self._coded else column)
        # Unlike `==`, this never falls back on NumPy's comparison of each element.
        self._equals = bytearray(values.tobytes()).__eq__
        # Text is compared by address, so its objects must stay alive or an address could be reused.
        self._objects = values.copy() if values.dtype == object else None

    def matches(self, column: Any) -> bool:
        # Equal categorical types may differ in the order of their categories; the same one cannot.
        if column.dtype is not self._dtype:
            return False
        return self._equals(np.ascontiguousarray(column._codes if self._coded else column)) is True


class _Located:
    """What both wrappers share: the cells of the chooser table as it is now."""

    skim_dict: Skims
    df: pd.DataFrame | None
    _known: tuple[Cells, list[_Snapshot]] | None = None

    def set_df(self, df: pd.DataFrame) -> Any:
        self._known = None
        return super().set_df(df)  # type: ignore[misc]

    def _choosers(self) -> pd.DataFrame:
        if self.df is None:
            raise AssertionError("Call set_df first")
        return self.df

    def _cells(self, df: Any, *keys: str) -> Cells:
        # `df[key].values` is the same, but for three columns it takes half the time of a gather.
        column, position = df._get_column_array, df.columns.get_loc
        if self._known is not None:
            cells, snapshots = self._known
            for key, snapshot in zip(keys, snapshots, strict=True):
                if not snapshot.matches(column(position(key))):
                    break
            else:
                return cells
        columns = [column(position(key)) for key in keys]
        self._known = self.skim_dict.locate(*columns), list(map(_Snapshot, columns))
        return self._known[0]


class Wrapper(_Located, SkimWrapper):  # type: ignore[misc]
    """Skims between two columns of zones."""

    def lookup(self, key: Key, reverse: bool = False) -> Any:
        if key in self.skim_dict.sparse_keys:
            return super().lookup(key, reverse)
        df = self._choosers()
        cells = self._cells(df, self.orig_key, self.dest_key)
        return indexed(self.skim_dict.read(key, cells.T if reverse else cells), None, df.index)

    def max(self, key: Key) -> Any:
        larger = np.maximum(self.lookup(key, True).values, self.lookup(key).values)
        return indexed(larger, None, self._choosers().index)


class PeriodWrapper(_Located, Skim3dWrapper):  # type: ignore[misc]
    """Skims between two columns of zones, in each row's period."""

    def __getitem__(self, key: str) -> Any:
        df = self._choosers()
        cells = self._cells(df, self.orig_key, self.dest_key, self.dim3_key)
        return indexed(self.skim_dict.read_by_period(key, cells), None, df.index)
