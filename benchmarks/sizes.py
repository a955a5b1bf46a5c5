"""Prints a Markdown table of the size, in kB, of OMX files in each of our formats.

With no arguments it takes the files in the folder `omx` of $AMX_CORPUS.
"""

import argparse
import os
import tempfile
from pathlib import Path

import arrowmatrix as amx

FORMATS = {
    "Feather": (".fmx", {}),
    "Compact Feather": (".fmx", {"compact": True}),
    "Feather, zstd": (".fmx", {"compression": "zstd"}),
    "Parquet": (".pmx", {}),
    "Compact Parquet": (".pmx", {"compact": True}),
}


def size(source: Path, suffix: str, options: dict[str, object]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"sized{suffix}"
        amx.convert(source, path, progress=False, **options)
        return path.stat().st_size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    corpus = os.environ.get("AMX_CORPUS")
    files = parser.parse_args().files or (sorted(Path(corpus).glob("omx/*.omx")) if corpus else [])
    if not files:
        parser.error("name some OMX files, or set AMX_CORPUS")

    print("| File | Tables | Shape | OMX |", " | ".join(FORMATS), "|")
    print("|---|" + "--:|" * (3 + len(FORMATS)))
    for source in files:
        matrix = amx.open(source)
        about = [source.stem, str(len(matrix.list_matrices())), "x".join(map(str, matrix.shape))]
        sizes = [source.stat().st_size, *(size(source, *form) for form in FORMATS.values())]
        print("|", " | ".join([*about, *(f"{n / 1e3:,.0f}" for n in sizes)]), "|", flush=True)


if __name__ == "__main__":
    main()
