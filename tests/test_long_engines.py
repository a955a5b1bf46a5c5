"""Our long Parquet in other systems, with none of our code in them."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import arrowmatrix as amx

pytestmark = pytest.mark.slow
ZONES = np.random.default_rng(0).permutation(60) * 3 + 1


@pytest.fixture
def skims(tmp_path):
    rng = np.random.default_rng(1)
    tables = {name: rng.random((60, 60)) for name in ("DIST", "TIME__AM", "TIME__PM")}
    tables["TRIPS"] = rng.poisson(0.5, (60, 60)).astype("i4")
    lookups = {"zone": ZONES.astype("u4"), "district": ZONES % 7}
    amx.write(tmp_path / "skims.fmx", tables, lookups=lookups)
    amx.convert(tmp_path / "skims.fmx", tmp_path / "skims.parquet", batch_cells=600)
    return amx.open(tmp_path / "skims.fmx")


def test_spark_gets_the_same_district_totals(skims, tmp_path, monkeypatch):
    sql = pytest.importorskip("pyspark.sql")
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.chdir(tmp_path)
    local = {"spark.ui.enabled": False, "spark.driver.host": "127.0.0.1"}
    with sql.SparkSession.builder.master("local[2]").config(map=local).getOrCreate() as spark:
        rows = spark.read.parquet(str(tmp_path / "skims.parquet"))
        query = """select origin % 7 o, destination % 7 d, sum(TRIPS) trips, sum(DIST) dist
            from {rows} group by o, d order by o, d"""
        totals = spark.sql(query, rows=rows)
        found = np.array(totals.collect())
        totals.select("o", "d", "trips").repartition(3).write.parquet(str(tmp_path / "parts"))
    expected = skims.aggregate(["TRIPS", "DIST"], "district")
    assert_allclose(found[:, 2:], expected, rtol=1e-12)
    amx.convert(tmp_path / "parts" / "*.parquet", tmp_path / "back.fmx")
    assert_array_equal(amx.open(tmp_path / "back.fmx")["trips"].ravel(), expected["TRIPS"])


def test_activitysim_reads_it_dense_and_sparse(skims, tmp_path):
    reader = pytest.importorskip("activitysim.core.skim_parquet").ParquetSkimFile
    skims.write(tmp_path / "sparse.parquet", names="TRIPS", skip_zeros=True)
    ascending = skims.subset(np.argsort(ZONES))
    for path, name in [("skims.parquet", "TIME__PM"), ("sparse.parquet", "TRIPS")]:
        assert_array_equal(reader(tmp_path / path).read_matrix(name), ascending[name])


def test_sharrow_reads_it(skims, tmp_path):
    load = pytest.importorskip("sharrow.dataset").from_parquet_3d
    names = ("origin", "destination", "period")
    dataset = load(tmp_path / "skims.parquet", names, time_periods=["AM", "PM"])
    found = dataset["TIME"].sel(origin=ZONES, destination=ZONES, period="PM")
    assert_array_equal(found, skims["TIME__PM"].astype("f4"))
