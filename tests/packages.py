"""Installs the last commit in every way that a user can, and runs the main job from each.

Each route gets a clean environment outside the checkout. They share one folder for cargo's
output, CARGO_TARGET_DIR if that is set, and are built without optimisation unless `--optimised`.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# An OMX file with the table DIST, whose cell (i, j) is 10 i + j, and the zones 101 to 105.
WRITE_OMX = """
import h5py, numpy as np
with h5py.File("skims.omx", "w") as omx:
    omx.attrs["OMX_VERSION"], omx.attrs["SHAPE"] = np.bytes_("0.2"), np.int32([5, 5])
    omx.create_dataset("data/DIST", data=10.0 * np.c_[:5] + np.r_[:5], compression="gzip")
    omx["lookup/zone"] = np.arange(101, 106)
"""
PYTHON_JOB = """
import sys, arrowmatrix as amx
assert amx.__file__.startswith(sys.prefix), amx.__file__
for path in ("skims.fmx", "skims.pmx"):
    amx.convert("skims.omx", path, overwrite=True)
    miles = amx.open(path).get_rc("DIST", [101, 105], [103, 102], by="zone")
    assert miles.tolist() == [2, 41], miles
"""
RUST_JOB = """
fn main() -> arrowmatrix::Result<()> {
    for path in ["skims.fmx", "skims.pmx"] {
        let miles: Vec<f64> = arrowmatrix::Matrix::open(path)?.get_rc("DIST", ([0, 4], [2, 1]))?;
        assert_eq!(miles, [2.0, 41.0]);
    }
    Ok(())
}
"""
# The files for the Rust model come from pyarrow, so that this route needs no other.
WRITE_ARROW = """
import numpy as np, pyarrow as pa, pyarrow.feather, pyarrow.parquet
cells = (10.0 * np.c_[:5] + np.r_[:5]).ravel()
table = pa.table({"DIST": cells}, metadata={"SHAPE": "(5, 5)", "OMX_VERSION": "0.3.0a"})
pa.feather.write_feather(table, "skims.fmx")
pa.parquet.write_table(table, "skims.pmx")
"""
LICENCES = {"LICENSE-APACHE", "LICENSE-MIT"}
NOT_FOR_THE_CORE = ("hdf5", "pyo3", "numpy", "clap", "indicatif", "arrowmatrix-")


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def environment(folder, *packages):
    """A new virtual environment with these packages, and its folder of programs."""
    run(sys.executable, "-m", "venv", folder)
    programs = folder / ("Scripts" if os.name == "nt" else "bin")
    run(programs / "python", "-m", "pip", "install", "--no-cache-dir", "--no-compile", *packages)
    return programs


def check_command(amx):
    run(amx, "convert", "skims.omx", "by-command.fmx")
    assert float(run(amx, "get", "by-command.fmx", "DIST", "105", "102", "--by", "zone")) == 41


def check_python(package):
    programs = environment(Path("venv").absolute(), package)
    run(programs / "python", "-c", PYTHON_JOB)
    check_command(programs / "amx")


def build(tools, source, kind):
    run(tools / "python", "-m", "build", f"--{kind}", "--outdir", "dist", source)
    (package,) = Path("dist").iterdir()
    return package


def wheel(tools, source):
    package = build(tools, source, "wheel")
    with zipfile.ZipFile(package) as archive:
        names = {Path(name).name for name in archive.namelist()}
    assert names >= {*LICENCES, "py.typed", "_native.pyi"}, names
    run(tools / "python", "-m", "twine", "check", "--strict", package)
    check_python(package)


def sdist(tools, source):
    package = build(tools, source, "sdist")
    with tarfile.open(package) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert names >= {*LICENCES, "Cargo.lock", "README.md"}, names
    check_python(package)


def pip_git(tools, source):
    check_python(f"git+{source.as_uri()}")


def cargo_install(tools, source):
    run("cargo", "install", "--locked", "--root", ".", "--git", source.as_uri(), "arrowmatrix-cli")
    check_command(Path("bin/amx").absolute())


def rust_project(tools, source):
    run("cargo", "init", "--name", "model", "--vcs", "none")
    run("cargo", "add", "arrowmatrix", "--git", source.as_uri())
    crates = json.loads(run("cargo", "metadata", "--format-version", "1"))["packages"]
    strays = [c["name"] for c in crates if any(word in c["name"] for word in NOT_FOR_THE_CORE)]
    assert not strays, f"the core crate pulls in {strays}"
    Path("src/main.rs").write_text(RUST_JOB)
    run(tools / "python", "-c", WRITE_ARROW)
    run("cargo", "run", "--release")


ROUTES = {route.__name__: route for route in (wheel, sdist, pip_git, cargo_install, rust_project)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("routes", nargs="*", help=f"some of {', '.join(ROUTES)}; by default, all")
    parser.add_argument("--optimised", action="store_true", help="build just as users do")
    args = parser.parse_args()
    for name in args.routes - ROUTES.keys():
        parser.error(f"there is no route named {name!r}")
    # Nothing that the Makefile or a developer has set up may help a route along.
    for name in ("PYTHONPATH", "PYO3_PYTHON", "PYO3_BUILD_EXTENSION_MODULE", "VIRTUAL_ENV"):
        os.environ.pop(name, None)
    if not args.optimised:
        os.environ["CARGO_PROFILE_RELEASE_OPT_LEVEL"] = "0"

    with tempfile.TemporaryDirectory(prefix="amx-packages-") as temporary:
        top = Path(temporary).resolve()
        target = os.environ.get("CARGO_TARGET_DIR", top / "target")
        os.environ["CARGO_TARGET_DIR"] = os.path.abspath(target)
        run("git", "clone", "--quiet", ROOT, top / "source")
        tools = environment(top / "tools", "build", "twine", "h5py", "pyarrow")
        try:
            for name in args.routes or ROUTES:
                (top / name).mkdir()
                os.chdir(top / name)
                run(tools / "python", "-c", WRITE_OMX)
                ROUTES[name](tools, top / "source")
                print(f"{name}: the main job runs", flush=True)
                os.chdir(top)
                shutil.rmtree(top / name)
        finally:
            # Windows cannot delete the current folder.
            os.chdir(ROOT)


if __name__ == "__main__":
    main()
