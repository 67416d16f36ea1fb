"""Calendar parts follow the wall clock, wherever the times come from."""

from datetime import datetime
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import likelier as lk

NEW_YORK = "America/New_York"
# Steps of 29 hours pass through every hour and weekday, in summer and in winter.
TIMES = pd.date_range("2023-01-01", periods=300, freq="29h", tz=NEW_YORK)
PARTS = "y ~ hour(t) + weekday(t) + yearday(t)"


def table(times=TIMES):
    y = times.hour + 100.0 * (times.day_of_week == 4) + times.day_of_year / 10
    return pd.DataFrame({"t": times, "y": y})


def moved(frame, zone):
    return frame.assign(t=frame.t.dt.tz_convert(zone))


def written(frame, path, pattern=None, **options):
    frame.to_csv(path / "times.csv", index=False, date_format=pattern)
    return lk.read(path / "times.csv", **options)


def as_parquet(frame, path):
    frame.to_parquet(path / "times.parquet")
    return path / "times.parquet"


def as_objects(frame, _):
    times = [datetime.fromisoformat(str(time)) for time in frame.t]
    return {"t": times, "y": frame.y}


TWEETS = "%a %b %d %H:%M:%S %z %Y"
TYPED = {
    "pandas": lambda frame, _: frame,
    "Polars": lambda frame, _: pl.from_pandas(frame),
    "Arrow": lambda frame, _: pa.table(frame),
    "Dask": lambda frame, _: dd.from_pandas(frame, npartitions=2),
    "Parquet": as_parquet,
    "regions": lambda frame, path: written(frame, path, f"%Y-%m-%d %H:%M {frame.t.dt.tz}"),
}
SOURCES = TYPED | {
    "offsets": written,
    "a format": lambda frame, path: written(frame, path, TWEETS, date_format=TWEETS),
    "objects": as_objects,
}


@pytest.fixture(scope="module")
def model():
    return lk.LinearRegression(formula=PARTS).fit(table())


@pytest.mark.parametrize("source", SOURCES)
def test_a_fit_sees_local_hours_and_days(source, tmp_path):
    fitted = lk.LinearRegression(formula=PARTS).fit(SOURCES[source](table(), tmp_path))
    lk.save(fitted, tmp_path / "model.lk")
    fitted = lk.load(tmp_path / "model.lk")
    for zone in (NEW_YORK, "Asia/Tokyo") if source in TYPED else (NEW_YORK,):
        assert_allclose(fitted.predict(moved(table(), zone)), table().y, atol=1e-8)
    assert_allclose(fitted.predict({"t": TIMES.tz_localize(None)}), table().y, atol=1e-8)


@pytest.mark.parametrize("source", [*SOURCES, "text"])
def test_the_same_instants_in_another_zone_get_the_same_answer(source, model, tmp_path):
    new = moved(table(), "Australia/Adelaide")
    new = new.astype({"t": str}) if source == "text" else SOURCES[source](new, tmp_path)
    assert_allclose(np.asarray(model.predict(new)), table().y, atol=1e-8)


def test_one_opened_file_serves_models_of_two_zones(model, tmp_path):
    tokyo = table(TIMES.tz_convert("Asia/Tokyo"))
    opened, other = written(tokyo, tmp_path), lk.LinearRegression(formula=PARTS).fit(tokyo)
    for each, frame in (model, table()), (other, tokyo), (model, table()):
        assert_allclose(each.predict(opened), frame.y, atol=1e-8)


def test_a_winters_offset_allows_for_summer_time(tmp_path):
    fitted = lk.LinearRegression(formula=PARTS).fit(written(table()[:50], tmp_path))
    assert_allclose(fitted.predict(written(table(), tmp_path)), table().y, atol=1e-7)
    assert_allclose(fitted.predict(moved(table()[:50], "UTC")), table().y[:50], atol=1e-7)


def test_utc_beside_several_offsets_gets_a_warning(tmp_path):
    fitted = lk.LinearRegression(formula=PARTS).fit(written(table(), tmp_path))
    with pytest.warns(lk.DataWarning, match="'t' is in UTC.*-04:00.*tz_convert"):
        fitted.predict(moved(table(), "UTC"))


@pytest.mark.parametrize("kind", [None, str])
def test_an_automatic_model_is_that_of_the_local_times(kind):
    frame = table().assign(y=lambda f: f.y + np.random.default_rng(0).normal(size=len(f)))
    local = frame.assign(t=TIMES.tz_localize(None))
    zoned = frame.astype({"t": kind}) if kind else frame
    found, expected = (lk.AutoRegressor().fit(each, "y").predict(each) for each in (zoned, local))
    assert_allclose(found, expected)


def test_a_difference_is_the_time_that_passed(tmp_path):
    hours = np.random.default_rng(0).integers(1, 2000, len(TIMES))
    end = (TIMES + pd.to_timedelta(hours, "h")).tz_convert("Europe/Paris")
    trips = pd.DataFrame({"start": TIMES, "end": end, "y": hours / 24})
    both = lk.LinearRegression(formula="y ~ I(end - start) + hour(start)")
    assert_allclose(both.fit(trips).coef_, [1, 0], atol=1e-9)
    opened = written(trips, tmp_path)
    alone = lk.LinearRegression(formula="y ~ I(end - start)").fit(opened)
    assert_allclose([alone.predict(opened), alone.predict(trips)], [trips.y] * 2, atol=1e-9)
    with pytest.raises(lk.DataError, match=r"'start' has the offsets.*Give it a zone"):
        both.fit(opened)


def test_a_model_file_with_no_clocks_reads_times_in_utc():
    model = lk.load(Path(__file__).parent / "released/v2/seasons.lk")
    zoned, naive = ({"day": each, "g": ["east"] * 300} for each in (TIMES, TIMES.tz_convert(None)))
    assert_allclose(model.predict(zoned), model.predict(naive))
