"""Writing, opening and changing files, and the life of a handle."""

import gc
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import arrowmatrix as amx

A = np.arange(12.0).reshape(3, 4)
FRAME = pd.DataFrame(A, index=[7, 8, 9])
CLASSES = {".fmx": amx.FeatherMatrix, ".pmx": amx.ParquetMatrix}


@pytest.fixture(params=list(CLASSES))
def path(request, tmp_path):
    return tmp_path / f"skims é{request.param}"


def test_the_prototypes_files(corpus):
    files = sorted(corpus.glob("prototype-files/*"))
    assert files
    for file in files:
        m = CLASSES[file.suffix](file)
        shape = tuple(map(int, file.name.split("_")[0].split("x")))
        k = np.arange(np.prod(shape)).reshape(shape)
        expected = {"TIME": k / 4, "DIST": (2 * k).astype("f4"), "BOARDS": (k % 3).astype("i4")}
        assert (m.shape, m.omx_version, m.list_matrices()) == (shape, "0.3.0a", list(expected))
        for name, table in expected.items():
            np.testing.assert_array_equal(m.take(name, *np.indices(shape)), table, strict=True)
            np.testing.assert_array_equal(m[name], table, strict=True)
        assert m.verify() is False


def test_descriptions_are_kept(path):
    attrs = {"year": 2030, "note": "é", "raw": b"\xff\0", "ok": True, "none": None, "x": 0.1}
    amx.write(
        path,
        {"A": np.asfortranarray(A), "B": A.astype(">i2")},
        dims=("home", "work"),
        lookups={"taz": [7, 8, 9], "work": list("wxyz"), "spare": ((), [1.5])},
        attrs={**attrs, "box": np.eye(2, dtype="f4")},
        table_attrs={"A": {"NA": -1}},
        lookup_attrs={"taz": {"source": "census"}},
    )
    m = amx.open(path)
    assert type(m) is CLASSES[path.suffix]
    assert m.dims == ("home", "work")
    assert m.lookup_dims == {"taz": ("home",), "work": ("work",), "spare": ()}
    assert m.lookups["work"].tolist() == list("wxyz")
    kept = m.attrs
    np.testing.assert_array_equal(kept.pop("box"), np.eye(2, dtype="f4"), strict=True)
    assert kept == attrs
    assert (m.table_attrs("A"), m.table_attrs("B")) == ({"NA": -1}, {})
    assert m.lookup_attrs("taz") == {"source": "census"}
    assert m.get_raw().to_dict("list") == {"A": A.ravel().tolist(), "B": A.ravel().tolist()}
    assert m.verify() is True


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"tables": {"A": A, "B": A.T}}, ValueError, r"'B' has the shape \(4, 3\)"),
        ({"tables": {"A": A + 1j}}, TypeError, "complex"),
        ({"tables": {"A": A}, "lookups": {"zone": [1, 2]}}, ValueError, "fits no dimension"),
        ({"tables": {"A": A}, "dims": ["x", "x"]}, ValueError, "different dimension names"),
        ({"tables": {"A": A}, "attrs": {"x": {"a": 1}}}, TypeError, "attribute"),
        ({"tables": {"A": A}, "compresion": "zstd"}, TypeError, "compresion"),
        ({"tables": {"A": A}, "compression": "zip"}, ValueError, "not a codec"),
        ({"tables": {"A": FRAME, "B": FRAME[::-1]}}, ValueError, "another order than table 'A'"),
        (
            {"tables": {"A": FRAME}, "lookups": {"z": [9, 8, 7]}},
            ValueError,
            "order than lookup 'z'",
        ),
        ({"tables": {"A": FRAME}, "lookups": {"z": [8, 9, 10]}}, ValueError, "other zones"),
        ({"tables": {"A": pd.DataFrame(np.eye(2), [1, 2], ["2", "1"])}}, ValueError, "own rows"),
        ({"tables": {"A": FRAME.stack()}, "shape": (3, 4)}, ValueError, "from_dataframe"),
        (
            {"tables": {"A": A}, "lookups": {"z": [9, 8, 7], "d": FRAME[0]}},
            ValueError,
            "another order",
        ),
        ({"tables": {"A__AM": A}, "stack_periods": ["am"]}, ValueError, "spelt as in"),
        ({"tables": {}}, ValueError, "no tables"),
    ],
)
def test_a_refused_write_leaves_nothing(path, arguments, error, message):
    with pytest.raises(error, match=message):
        amx.write(path, **arguments)
    assert not list(path.parent.iterdir())


def test_a_file_is_replaced_only_on_request(path):
    amx.write(path, {"A": A})
    with pytest.raises(FileExistsError, match="overwrite"):
        amx.write(path, {"A": -A})
    assert amx.open(path).take("A", 1, 1) == 5
    amx.write(path, {"A": -A}, overwrite=True)
    assert amx.open(path).take("A", 1, 1) == -5


@pytest.mark.parametrize("options", [{}, {"compact": True}, {"compression": "zstd"}])
def test_the_bytes_do_not_depend_on_the_threads(path, options):
    rng = np.random.default_rng(0)
    tables = {f"T{n}": rng.integers(10**n, size=(600, 600)) / 100 for n in range(6)}
    written = set()
    for threads in (1, 5, 0):
        amx.set_threads(threads)
        assert amx.get_threads() == threads or threads == 0
        amx.write(path, tables, overwrite=True, **options)
        written.add(path.read_bytes())
    assert len(written) == 1


def test_views_are_read_only_and_outlive_their_handle(tmp_path):
    amx.write(tmp_path / "m.fmx", {"A": A})
    with amx.FeatherMatrix(tmp_path / "m.fmx") as m:
        view = m["A"]
        assert np.shares_memory(view, m["A", 1:, ::2])
    with pytest.raises(ValueError, match="closed"):
        m.take("A", 0, 0)
    del m
    gc.collect()
    np.testing.assert_array_equal(view, A)
    assert view.ctypes.data % 64 == 0
    with pytest.raises(ValueError, match="WRITEABLE"):
        view.flags.writeable = True


def test_handles_pickle_by_path(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    amx.write(path.name, {"A__AM": np.ones((300, 300))})
    m = CLASSES[path.suffix](path.name)
    pickles = [pickle.dumps(handle) for handle in (m, m.stack_periods(["AM"]), amx.open(path.name))]
    monkeypatch.chdir(path.parent.parent)
    assert all(len(data) < 1000 for data in pickles)
    assert [pickle.loads(data).ndims for data in pickles] == [2, 3, 2]
    assert type(pickle.loads(pickles[0])) is type(m)
    m.close()
    amx.write(path, {"A__AM": np.full((300, 300), 2.0)}, overwrite=True)
    with pytest.raises(ValueError, match="has been replaced"):
        pickle.loads(pickles[1])


@pytest.mark.parametrize("kind", list(CLASSES.values()))
def test_constructors_and_buffers(tmp_path, kind):
    table = pa.table({"A": A.ravel(), "B": -A.ravel()}, metadata={"SHAPE": "(3, 4)"})
    m = kind.from_arrow(table, tmp_path / "any.name", names=["B"], compression="zstd")
    assert (type(m), list(m), m.take("B", 1, 1)) == (kind, ["B"], -5)
    data = kind.as_buffer(table)
    changing = bytearray(data)
    copies = [kind(data), kind(changing), amx.open(pa.py_buffer(data)), kind.buffered(m)]
    changing[:] = bytes(len(changing))
    for copy in [*copies, pickle.loads(pickle.dumps(copies[0]))]:
        assert (type(copy), copy.take("B", 1, 1)) == (kind, -5)
    amx.convert(m, tmp_path / "m.omx")
    assert kind.from_hdf5(tmp_path / "m.omx", tmp_path / "again").take("B", 1, 1) == -5
    other = (set(CLASSES.values()) - {kind}).pop()
    with pytest.raises(ValueError, match="opens either"):
        other(data)


def test_a_file_that_pyarrow_rewrote_opens_without_checksums(tmp_path):
    amx.write(tmp_path / "m.pmx", {"A": A, "B": A}, lookups={"zone": [1, 2, 3]})
    pq.write_table(pq.read_table(tmp_path / "m.pmx", columns=["B"]), tmp_path / "other.pmx")
    m = amx.open(tmp_path / "other.pmx")
    assert (list(m), m.take("B", 2, 1, by="zone"), m.verify()) == (["B"], 5, False)


def test_raw_tables_keep_their_names_and_types(path):
    tables = {"b\0é": A.astype("i2"), "1": np.where(A > 5, "far", "near"), "0": A > 5}
    amx.write(path, tables)
    expected = pd.DataFrame({name: values.ravel() for name, values in tables.items()})
    pd.testing.assert_frame_equal(amx.open(path).get_raw(), expected)
    pd.testing.assert_frame_equal(amx.open(path).get_raw(["0", "1"]), expected[["0", "1"]])
    assert amx.open(path).get_raw([]).shape == (A.size, 0)


def test_changing_a_file_in_place(path):
    square = np.arange(16.0).reshape(4, 4)
    lookups = {"zone": [5, 6, 7, 8], "district": list("nnss")}
    amx.write(path, dict.fromkeys("ABC", square), lookups=lookups, table_attrs={"C": {"u": "km"}})
    m = amx.open(path)
    changed = m.assign({"A": -square, "D": square + 1}).drop("B").rename({"C": "DIST"})
    changed.subset([8, 5, 6], by="zone").write(path, overwrite=True)
    new, part = amx.open(path), square[np.ix_([3, 0, 1], [3, 0, 1])]
    np.testing.assert_equal({n: new[n] for n in new}, {"A": -part, "DIST": part, "D": part + 1})
    assert (list(new), new.table_attrs("DIST")) == (["A", "DIST", "D"], {"u": "km"})
    assert [v.tolist() for v in new.lookups.values()] == [[8, 5, 6], list("snn")]
    np.testing.assert_array_equal(m["A"], square)
    with pytest.raises(ValueError, match="same zone"):
        m.subset([5, 5], by="zone")
    with pytest.raises(ValueError, match="two tables named"):
        m.rename({"A": "B"})


def test_a_subset_as_text_is_what_the_command_takes(path):
    amx.write(path, {"A": np.arange(9).reshape(3, 3)}, lookups={"zone": [1, 2, 21]})
    for subset, zones in [("21", [21]), ("21,1-2", [21, 1, 2]), (np.array([2.0, 1.0]), [2, 1])]:
        amx.convert(path, path.with_stem("part"), subset=subset, by="zone", overwrite=True)
        assert amx.open(path.with_stem("part")).lookups["zone"].tolist() == zones


def test_a_subset_keeps_the_numbers_of_its_zones(path):
    cube = np.arange(27).reshape(3, 3, 3)
    amx.write(path, {"A": cube}, lookups={"district": [7, 7, 9]})
    part = amx.open(path).subset([2, 0])
    assert [(n, v.tolist()) for n, v in part.lookups.items()] == [
        ("zone", [3, 1]),
        ("district", [9, 7]),
    ]
    assert part.take("A", 3, 1, 2, by="zone") == cube[2, 0, 2]


def test_a_writer_refuses_a_frame_in_another_order(path):
    with amx.Writer(path) as out:
        out["A"] = FRAME
        with pytest.raises(ValueError, match="another order than table 'A'"):
            out["B"] = FRAME[::-1]


def test_a_writer_takes_tables_one_at_a_time(path):
    reused = np.zeros((500, 400), "f4")
    with amx.Writer(path, lookups={"origin": np.arange(500)}) as out:
        for n in range(3):
            reused[:] = n
            out[f"T{n}"] = reused
        out.add("GAPS", np.ma.masked_less(reused, 5), attrs={"why": "none"})
        with pytest.raises(ValueError, match="added already"):
            out["T0"] = reused
        assert not path.exists()
    m = amx.open(path)
    np.testing.assert_equal(m.take(list(m), 499, 399), {"T0": 0, "T1": 1, "T2": 2, "GAPS": np.nan})
    assert m.table_attrs("GAPS") == {"why": "none"}
    with pytest.raises(FileExistsError):
        amx.Writer(path)
    with pytest.raises(ZeroDivisionError), amx.Writer(path, overwrite=True) as out:
        out["OTHER"] = reused
        raise ZeroDivisionError
    assert (list(path.parent.iterdir()), len(amx.open(path))) == ([path], 4)


def test_progress(path, capsys):
    seen = []
    amx.write(path, {"A": A, "B": A}, progress=lambda *counts: seen.append(counts))
    assert seen[-1][0] == seen[-1][1] > 0
    assert capsys.readouterr().err == ""
    amx.write(path, {"A": A}, overwrite=True, progress=True)
    assert "100%" in capsys.readouterr().err
