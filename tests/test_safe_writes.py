"""Whatever happens to a write, the old file stays whole and no half-written one takes its name."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from omx_files import PROGRAM, assert_same_tables, make_omx, make_vast_omx, noise, read_tables, skim

import arrowmatrix as amx

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, limits or fork")
formats = pytest.mark.parametrize("extension", ["fmx", "pmx", "omx"])

OLD = b"the old file"


@pytest.fixture
def old(tmp_path, extension):
    path = tmp_path / "out" / f"skims.{extension}"
    path.parent.mkdir()
    path.write_bytes(OLD)
    return path


def stop_midway(command, old, stop):
    """Starts a write that would take many minutes, and signals it once its file is there."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while len(os.listdir(old.parent)) == 1 and process.poll() is None:
                time.sleep(0.005)
            process.send_signal(stop)
            return process.wait(20), process.stderr.read()
        finally:
            process.kill()


def endless(old, tmp_path):
    codec = ["--codec", "lz4"] if old.suffix == ".fmx" else []
    return [*PROGRAM, "convert", make_vast_omx(tmp_path / "vast.omx"), old, "--overwrite", *codec]


@posix
@formats
def test_killed(old, tmp_path):
    code, _ = stop_midway(endless(old, tmp_path), old, signal.SIGKILL)
    assert (code, old.read_bytes()) == (-signal.SIGKILL, OLD)
    assert [path.suffix for path in old.parent.iterdir() if path != old] == [".partial"]


@posix
@formats
def test_ctrl_c(old, tmp_path):
    assert stop_midway(endless(old, tmp_path), old, signal.SIGINT) == (130, "error: interrupted\n")
    assert (os.listdir(old.parent), old.read_bytes()) == ([old.name], OLD)


@posix
@pytest.mark.parametrize("extension", ["pmx", "omx"])
def test_ctrl_c_in_python(old, tmp_path):
    script = "import sys, arrowmatrix; arrowmatrix.convert(*sys.argv[1:], overwrite=True)"
    command = [sys.executable, "-c", script, make_vast_omx(tmp_path / "vast.omx"), old]
    assert "KeyboardInterrupt" in stop_midway(command, old, signal.SIGINT)[1]
    assert (os.listdir(old.parent), old.read_bytes()) == ([old.name], OLD)


@posix
@formats
@pytest.mark.parametrize("room", [0, 2000, 5000])
def test_a_full_disk(room, old, tmp_path):
    source = make_omx(tmp_path / "a.omx", {name: noise((500, 500)) for name in "abc"})
    limited = ["sh", "-c", f'trap "" XFSZ; ulimit -f {room}; exec "$@"', "sh", *PROGRAM]
    command = [*limited, "convert", source, old, "--overwrite"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    assert old.name in line
    assert "too large" in line
    assert (os.listdir(old.parent), old.read_bytes()) == ([old.name], OLD)


def test_too_little_space_is_refused_before_starting(cli, tmp_path):
    source = make_vast_omx(tmp_path / "vast.omx", zones=2_000_000)
    assert "not enough free space" in cli("convert", source, tmp_path / "a.fmx", code=1).stderr
    assert os.listdir(tmp_path) == ["vast.omx"]


@formats
def test_converting_a_file_onto_itself(extension, cli, tmp_path):
    path, tables = tmp_path / f"b.{extension}", {name: skim((400, 400)) for name in "abc"}
    cli("convert", make_omx(tmp_path / "a.omx", tables), path)
    cli("convert", path, path, "--overwrite", "--dtype", "float32")
    assert_same_tables(
        read_tables(path), {name: table.astype("f4") for name, table in tables.items()}
    )


@formats
def test_readers_keep_their_values_while_the_file_is_replaced(extension, tmp_path):
    path, before = tmp_path / f"a.{extension}", skim((300, 300))
    amx.write(path, {"read": before, "unread": before + 1})
    reader = amx.open(path)
    view = reader["read"]
    amx.write(path, {"unread": np.ones((2, 2))}, overwrite=True)
    assert np.array_equal(view, before)
    assert np.array_equal(reader["unread"], before + 1)
    assert amx.open(path).shape == (2, 2)


def gathers_right(matrix, tables, seed):
    rng = np.random.default_rng(seed)
    name = rng.choice(list(tables))
    rows, columns = rng.integers(0, 400, (2, rng.choice([5, 3000, 300_000])))
    return np.array_equal(matrix.take(str(name), rows, columns), tables[name][rows, columns])


@pytest.fixture
def shared(extension, tmp_path):
    tables = {f"T{n}": skim((400, 400), seed=n) for n in range(6)}
    amx.write(tmp_path / f"a.{extension}", tables)
    return amx.open(tmp_path / f"a.{extension}"), tables


@formats
def test_many_threads_read_one_file(shared):
    with ThreadPoolExecutor(32) as pool:
        assert all(pool.map(lambda seed: gathers_right(*shared, seed), range(96)))


@formats
def test_of_many_writers_to_one_name_exactly_one_wins(extension, tmp_path):
    path = tmp_path / f"a.{extension}"

    def wins(number):
        try:
            amx.write(path, {"A": np.full((200, 200), number)})
        except FileExistsError:
            return False
        return True

    with ThreadPoolExecutor(8) as pool:
        [winner] = np.flatnonzero(list(pool.map(wins, range(8))))
    assert os.listdir(tmp_path) == [path.name]
    assert (read_tables(path)["A"] == winner).all()


@posix
@formats
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_children_read_and_write_at_once(shared, extension, tmp_path):
    def work(number):
        assert all(gathers_right(*shared, 10 * number + seed) for seed in range(8))
        amx.convert(tmp_path / f"a.{extension}", tmp_path / f"{number}.{extension}")

    amx.convert(tmp_path / f"a.{extension}", tmp_path / "starts the threads.fmx")
    assert gathers_right(*shared, 0)
    fork = multiprocessing.get_context("fork")
    children = [fork.Process(target=work, args=(number,), daemon=True) for number in range(4)]
    for child in children:
        child.start()
    for number, child in enumerate(children):
        child.join(60)
        assert child.exitcode == 0
        assert_same_tables(read_tables(tmp_path / f"{number}.{extension}"), shared[1])
