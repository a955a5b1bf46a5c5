"""Zone-to-zone matrices ("skims") in memory-mapped Feather or compressed Parquet.

>>> import arrowmatrix as amx
>>> amx.convert("skims.omx", "skims.fmx")
>>> amx.FeatherMatrix("skims.fmx").get_rc("SOV_TIME__AM", [0, 1], [4, 4])
"""

from ._files import FeatherMatrix, ParquetMatrix, open
from ._matrix import Matrix
from ._native import (
    Cells,
    DamagedFileError,
    __version__,
    get_cache_usage,
    get_threads,
    set_cache_size,
    set_threads,
)
from ._save import convert
from ._write import Writer, write

__all__ = [
    "Cells",
    "DamagedFileError",
    "FeatherMatrix",
    "Matrix",
    "ParquetMatrix",
    "Writer",
    "__version__",
    "convert",
    "get_cache_usage",
    "get_threads",
    "open",
    "set_cache_size",
    "set_threads",
    "write",
]
