"""A matrix as a long table, and a frame as a matrix."""

from collections.abc import Sequence
from typing import Any

from . import _native


class LongTables(_native.Matrix):
    """The Arrow stream of `Matrix`."""


def from_dataframe(
    frame: Any, shape: Sequence[int] | None, options: dict[str, Any]
) -> _native.Matrix:
    """The matrix of a frame. The keywords that concern reading are taken out of `options`."""
    raise NotImplementedError
