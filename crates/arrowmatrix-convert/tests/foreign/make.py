"""Writes the small files that the damage tests cut and flip."""

from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet

VALUES = np.arange(400, dtype="f4").reshape(20, 20) % 7
STORAGE = {
    "deflate": {"chunks": (8, 20), "compression": "gzip", "shuffle": True},
    "lzf": {"chunks": (12, 12), "compression": "lzf", "fletcher32": True},
    "blosc": {"chunks": (20, 20), **hdf5plugin.Blosc(cname="zstd")},
    "blosc2": {"chunks": (20, 20), **hdf5plugin.Blosc2(cname="zstd")},
}

for version, names in [("earliest", ["deflate", "lzf"]), ("latest", list(STORAGE))]:
    with h5py.File(Path(__file__).with_name(f"{version}.omx"), "w", libver=version) as file:
        file.attrs["OMX_VERSION"] = np.bytes_("0.2")
        file.attrs["note"] = "text of variable length"
        file["lookup/zone"] = np.arange(20).astype("S2")
        file["lookup/zone"].attrs["DIM"] = [0]
        for name in names:
            file.create_dataset(f"data/{name}", data=VALUES, **STORAGE[name])

table = pa.table(
    {"a": VALUES.ravel(), "b": VALUES.ravel().astype("i2")}, metadata={"SHAPE": "(20, 20)"}
)
pyarrow.feather.write_feather(table, Path(__file__).with_name("zstd.fmx"), "zstd", chunksize=256)
pyarrow.parquet.write_table(
    table, Path(__file__).with_name("snappy.pmx"), 256, write_page_index=True
)
