"""Writes `skims.omx` with h5py: 25 made-up zones on a grid, as the manual's examples use."""

import sys
from pathlib import Path

import h5py
import numpy as np

MINUTES_A_MILE = {"EA": 1.5, "AM": 2.6, "MD": 1.9, "PM": 2.8, "EV": 1.6}


def write(path: Path) -> None:
    x, y = np.divmod(np.arange(25), 5)
    miles = np.maximum(1.5 * (abs(x[:, None] - x) + abs(y[:, None] - y)), 0.5)
    inbound = 1 + 0.05 * (x[:, None] > x)
    tables = {"DIST": miles, "TRIPS": np.round(400 / miles**1.5)}
    for period, pace in MINUTES_A_MILE.items():
        tables[f"SOV_TIME__{period}"] = np.round(miles * pace * inbound, 2)
    for period in ("AM", "PM"):
        tables[f"SOV_TOLL__{period}"] = 2.5 * ((x[:, None] < 2) != (x < 2))

    with h5py.File(path, "w") as omx:
        omx.attrs["OMX_VERSION"] = np.bytes_("0.2")
        omx.attrs["SHAPE"] = np.array(miles.shape, np.int32)
        for name, values in tables.items():
            omx.create_dataset(f"data/{name}", data=values, compression="gzip", shuffle=True)
        omx["lookup/zone"] = np.arange(101, 126, dtype=np.int32)
        omx["lookup/district"] = (1 + x // 2).astype(np.int32)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
