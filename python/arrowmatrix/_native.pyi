from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, final, overload

from numpy.typing import DTypeLike
from typing_extensions import Self, disjoint_base

from ._typing import Array, By, Fill, StrPath

_Report: TypeAlias = Callable[[int, int], object] | None

__version__: str

class DamagedFileError(ValueError):
    """A file is cut short, malformed, or fails its checksums."""

@final
class Column:
    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]: ...

@final
class Cells:
    """Checked places in a matrix. They serve every table, and every matrix with the same zones."""

    @property
    def T(self) -> Cells:
        """The return trips: origin and destination swapped."""
    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a result."""
    def __len__(self) -> int: ...

@disjoint_base
class Matrix:
    def __new__(cls, other: Matrix) -> Self: ...
    def close(self) -> None:
        """Lets go of the file. Arrays and views that were taken from it stay valid."""
    @property
    def closed(self) -> bool: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def ndims(self) -> int: ...
    @property
    def dims(self) -> tuple[str, ...]: ...
    @property
    def format(self) -> str: ...
    @property
    def omx_version(self) -> str | None: ...
    def list_matrices(self) -> list[str]: ...
    def __len__(self) -> int: ...
    def __contains__(self, name: object, /) -> bool: ...
    @overload
    def take(
        self,
        names: str,
        *indexes: Any,
        by: By = None,
        missing: float | None = None,
        fill: Fill = None,
        dtype: DTypeLike | None = None,
    ) -> Array:
        """The values of a table at these indexes: the fastest way to read.

        Give one index for each dimension, or the cells from `locate`. Indexes are zero-based
        positions, or labels of the lookup `by`. `missing` is the index that means "no zone", and
        `fill` the value that stands for it.
        """
    @overload
    def take(
        self,
        names: Iterable[str],
        *indexes: Any,
        by: By = None,
        missing: float | None = None,
        fill: Fill = None,
        dtype: DTypeLike | None = None,
    ) -> dict[str, Array]: ...
    def locate(self, *indexes: Any, by: By = None, missing: float | None = None) -> Cells:
        """Checks indexes and looks up labels once, for use with many tables."""
    def _gather(
        self,
        arrow: bool,
        names: Any,
        indexes: tuple[Any, ...],
        by: By,
        missing: float | None,
        fill: Fill,
        dtype: DTypeLike | None,
    ) -> Any: ...
    def _read(self, name: str, start: int, stop: int) -> Array: ...
    def _columns(self, names: list[str]) -> Column: ...
    def _fingerprints(self) -> list[int]: ...
    def _is_view(self, name: str) -> bool: ...
    def _storage(self, name: str) -> tuple[str, str | None, int | None]:
        """A table's type, encoding and stored bytes."""
    def _lookups(self) -> list[tuple[str, Array, list[int], bool]]:
        """Each lookup's name, values and dimensions, and whether it can be an index."""
    def _attrs(
        self, table: str | None = None, lookup: str | None = None
    ) -> dict[str, tuple[Array, list[int]]]: ...
    def _verify(self, report: _Report) -> bool: ...
    def _select(self, names: list[str]) -> Matrix: ...
    def _drop(self, names: list[str]) -> Matrix: ...
    def _rename(self, names: list[tuple[str, str]]) -> Matrix: ...
    def _cast(self, dtype: DTypeLike) -> Matrix: ...
    def _assign(self, tables: list[tuple[Any, ...]], lookups: list[tuple[Any, ...]]) -> Matrix: ...
    def _subset(self, zones: Any, by: str | None) -> Matrix: ...
    def _stack_periods(self, periods: list[str], fill: Fill) -> Matrix: ...
    def _flatten_periods(self) -> Matrix: ...

@final
class Spool:
    def __new__(cls, folder: StrPath) -> Self: ...
    def keep(self, table: tuple[Any, ...]) -> None: ...
    def added_to(self, matrix: Matrix) -> Matrix: ...

@final
class Summary:
    def __new__(
        cls,
        matrix: Matrix,
        names: list[str] | None,
        by: list[tuple[int | None, Any]],
        along: int | None,
        map_from: str | None,
        weights: str | None,
    ) -> Self: ...
    @property
    def parts(self) -> int: ...
    def partials(self, start: int, stop: int) -> bytes: ...
    def aggregate(self, hows: list[str], partials: list[bytes] | None) -> Matrix: ...
    def stats(self, partials: list[bytes] | None) -> list[tuple[Any, ...]]: ...

def get_threads() -> int:
    """The most threads that one operation uses."""

def set_threads(count: int) -> None:
    """Sets the most threads that one operation uses. 0 restores the default."""

def get_cache_usage() -> tuple[int, int]:
    """The bytes of decoded values that the cache holds, and the most that it may."""

def set_cache_size(size: int) -> None:
    """Sets the most bytes of decoded values to keep."""

def run_cli(args: list[str]) -> int: ...
def factorize(labels: list[Any]) -> tuple[Array, list[str]] | None: ...
def open(path: StrPath) -> Matrix: ...
def open_bytes(bytes: Array) -> Matrix: ...
def open_any(patterns: Sequence[StrPath]) -> tuple[Matrix, list[str]]: ...
def build(shape: list[int], dims: list[str] | None, attrs: dict[str, Any]) -> Matrix: ...
def convert(
    source: Matrix | list[StrPath],
    path: StrPath,
    as_format: str | None,
    given: dict[str, Any],
    report: _Report,
) -> list[str]: ...
def check_output(path: StrPath, given: dict[str, Any]) -> None: ...
def to_bytes(matrix: Matrix, as_format: str, given: dict[str, Any]) -> bytes: ...
def place_rows(columns: list[tuple[str, Any]], given: dict[str, Any]) -> Matrix: ...
def stream_rows(matrix: Matrix) -> object: ...
def combine(parts: list[tuple[str, Matrix]]) -> Matrix: ...
def squeeze_codes(codes: Array, ranks: Array) -> Array: ...
