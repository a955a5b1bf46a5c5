"""Writes the inputs that fuzzing starts from."""

from pathlib import Path

import numpy as np
import pyarrow as pa

import arrowmatrix as amx

corpus = Path(__file__).with_name("corpus") / "metadata"
corpus.mkdir(parents=True, exist_ok=True)
tables = {"A": np.array([[0.5, 1.25], [2, 0]]), "B": np.zeros((2, 2), "i4")}
described = {
    "lookups": {"zone": [5, 9], "name": ["a", "b"]},
    "attrs": {"text": "a", "bytes": b"\xff", "numbers": np.eye(2), "flag": True},
}
amx.write(corpus / "plain.fmx", tables, overwrite=True, **described)
for name, codec in [
    ("compact.fmx", "none"),
    ("lz4.fmx", "lz4"),
    ("zstd.pmx", "zstd"),
    ("plain.pmx", "none"),
]:
    amx.convert(
        corpus / "plain.fmx", corpus / name, compact=True, overwrite=True, compression=codec
    )

metadata = pa.ipc.open_file(corpus / "plain.fmx").schema.metadata
metadata[b"ARROWMATRIX_TABLE_ATTRS"] = b'{"A":%s}' % metadata[b"ARROWMATRIX_ATTRS"]
metadata[b"ARROWMATRIX_TYPE"] = b"float32"
metadata[b"pandas"] = b'{"index_columns":["i"]}'
(corpus / "keys.txt").write_bytes(b"\n".join(b"=".join(pair) for pair in metadata.items()))

# Checksums would stop nearly every change before it reached a parser.
for path in corpus.glob("*.?mx"):
    path.with_suffix(f"{path.suffix}-unsealed").write_bytes(
        path.read_bytes().replace(b"AMXSEAL1", bytes(8))
    )
