"""Converting between formats."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from . import _native
from ._progress import Report, reporting
from ._typing import StrPath

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


def convert(
    source: _native.Matrix | StrPath | Iterable[StrPath],
    path: StrPath,
    names: str | Sequence[str] | None = None,
    dtype: DTypeLike | None = None,
    compact: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> None:
    """Streams a matrix, a file, a glob or a list of files into one new file.

    The extension picks the format: `.fmx`, `.pmx`, `.omx`, or `.parquet` or `.csv` for a long
    table. The file appears only once it is whole. What the format cannot hold is named in a
    warning.

    `names` picks tables, `dtype` converts their numbers, and `compact` stores each in the
    narrowest exact form. The other options are those of `amx convert`, with underscores:
    `only`, `exclude`, `rename`, `zones_from`, `subset`, `by`, `stack_periods`, `period_fill`,
    `flatten_periods`, `activitysim`, `compression`, `level`, `page_cells`, `batch_cells`, and
    those of long tables. `progress` is True, False, or a function of the work done and the total.
    """
    save(
        source,
        path,
        None,
        names=names,
        dtype=dtype,
        compact=compact,
        overwrite=overwrite,
        **options,
    )


def save(
    source: Any, path: StrPath, as_format: str | None, /, progress: Report = None, **options: Any
) -> None:
    if isinstance(source, (str, os.PathLike)):
        source = [source]
    elif not isinstance(source, _native.Matrix):
        source = list(source)
    if not isinstance(options.get("names"), (str, type(None))):
        options["names"] = list(options["names"])
    with reporting(progress, f"Writing {os.path.basename(path)}") as report:
        left_out = _native.convert(source, path, as_format, options, report)
    for sentence in left_out:
        warnings.warn(sentence, stacklevel=3)
