"""How a matrix shows itself as text and in a notebook."""

from xml.etree import ElementTree

import numpy as np
import pytest

import arrowmatrix as amx
from arrowmatrix import _display

HOSTILE = '<img src=x onerror="alert(1)">&amp;'


@pytest.fixture(autouse=True)
def no_hurry(monkeypatch):
    monkeypatch.setattr(_display, "_SECONDS_FOR_SIZES", float("inf"))


@pytest.fixture
def skims(tmp_path):
    tables = {"TIME__AM": np.ones((20, 20)), "BOARDS": np.ones((20, 20), np.int8)}
    lookups = {"zone": np.arange(101, 121)}
    amx.write(tmp_path / "m.fmx", tables, lookups=lookups, attrs={"year": 2030})
    return amx.open(tmp_path / "m.fmx")


def page(matrix):
    return ElementTree.fromstring(matrix._repr_html_().replace(" open>", ' open="">'))


def rows(matrix):
    return [[cell.text or "" for cell in row] for row in page(matrix).iterfind(".//tbody/tr")]


def test_text(skims):
    assert repr(skims).splitlines() == [
        "<FeatherMatrix (origin: 20, destination: 20), 2 tables>",
        "  lookups: zone",
        "  tables: TIME__AM, BOARDS",
    ]


def test_html(skims):
    assert "(origin: 20, destination: 20), 2 tables, 3.6 kB" in "".join(page(skims).itertext())
    assert rows(skims) == [
        ["year", "2030"],
        ["zone", "origin, destination", "101, 102, 103, 104, ..., 120"],
        ["TIME__AM", "float64", "plain", "3.2 kB"],
        ["BOARDS", "int8", "plain", "400 B"],
    ]


def test_a_view_has_types_and_no_sizes(skims):
    assert ["TIME", "float64", "", ""] in rows(skims.stack_periods(["AM", "PM"]))


def test_tables_past_the_time_limit_are_still_named(skims, monkeypatch):
    monkeypatch.setattr(_display, "_SECONDS_FOR_SIZES", -1)
    assert rows(skims)[-1] == ["BOARDS", "...", "", ""]


def test_a_closed_matrix_still_shows(skims):
    assert skims._ipython_key_completions_() == ["TIME__AM", "BOARDS"]
    skims.close()
    assert repr(skims) == "<FeatherMatrix, closed>"
    assert "".join(page(skims).itertext()) == "FeatherMatrix, closed"
    assert skims._ipython_key_completions_() == []


def test_names_stay_text(tmp_path):
    tables = {HOSTILE: np.ones(1), "\x1b[2J\n": np.ones(1), "x" * 10_000: np.ones(1)}
    amx.write(tmp_path / "m.fmx", tables, [HOSTILE], {HOSTILE: [HOSTILE]}, {HOSTILE: HOSTILE})
    matrix = amx.open(tmp_path / "m.fmx")
    assert "<img" not in matrix._repr_html_()
    assert "".join(page(matrix).itertext()).count(HOSTILE) == 7
    assert "\x1b" not in repr(matrix)
    assert len(repr(matrix)) < 400


@pytest.mark.parametrize(("count", "listed"), [(0, 0), (2000, 2000), (2600, 2500)])
def test_many_tables_are_folded(tmp_path, count, listed):
    amx.write(tmp_path / "m.pmx", {f"T{n}": np.ones((2, 2)) for n in range(count)}, shape=(2, 2))
    matrix = amx.open(tmp_path / "m.pmx")
    assert len(repr(matrix)) < 200
    assert len(rows(matrix)) == listed
    assert page(matrix).find(".//details[@open]") is None
    assert ("and 100 more" in matrix._repr_html_()) == (count > listed)


def test_other_peoples_files_show(omx_file):
    matrix = amx.open(omx_file)
    assert str(matrix.shape[0]) in repr(matrix)
    assert len(rows(matrix)) == len(matrix) + len(matrix.lookups) + len(matrix.attrs)
