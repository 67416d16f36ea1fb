"""Categories with many levels are counted and coded as pandas does it, from every source."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import likelier as lk
from likelier.data import tally
from likelier.data.cells import UNSEEN
from likelier.data.dictionary import LevelIndex
from likelier.data.remarks import Remarks
from likelier.data.training import read_training

ROWS = 70_000


def table(labels, rows=ROWS):
    rng = np.random.default_rng(0)
    g = pd.Series(labels[rng.integers(len(labels), size=rows)]).mask(rng.random(rows) < 0.01)
    return pd.DataFrame({"g": g, "w": rng.integers(3, size=rows), "y": rng.normal(size=rows)})


def words(count):
    return np.array([f"{'aZé𝒳'[k % 4]}{k}" for k in range(count)], object)


def streamed(frame, path):
    frame.to_parquet(path / "rows.parquet")
    return path / "rows.parquet"


def as_csv(frame, path):
    frame.to_csv(path / "rows.csv", index=False)
    return path / "rows.csv"


def among_unused(frame, _):
    levels = pd.Index(frame.g.dropna().unique())
    spare = pd.Index(np.arange(10**6, 10**6 + 140_000)).astype(levels.dtype)
    return frame.assign(g=pd.Categorical(frame.g, spare.append(levels)))


SOURCES = {
    "pandas": lambda frame, _: frame,
    "categorical": among_unused,
    "dict": lambda frame, _: {name: frame[name].to_numpy() for name in frame},
    "arrow": lambda frame, _: pa.Table.from_batches(pa.table(frame).to_batches(9_000)),
    "polars": lambda frame, _: pytest.importorskip("polars").from_pandas(frame),
    "dask": lambda frame, _: pytest.importorskip("dask.dataframe").from_pandas(frame, 3),
    "csv": as_csv,
    "streamed": streamed,
}


def codes_of(blocks):
    return np.concatenate(list(blocks.map(lambda block: block.codes[:, 0])))


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    "labels", [words(9_000), np.arange(-900, 9_000) * 7], ids=["text", "whole"]
)
def test_levels_weights_and_codes_are_those_of_pandas(source, labels, tmp_path, monkeypatch):
    monkeypatch.setattr(tally, "_WAITING_PARTS", 1)
    frame = table(labels)
    kept = frame[frame.w > 0]
    totals = kept.groupby("g").w.sum()
    with lk.config(memory=2**18 if source == "streamed" else 2**27):
        X, roles = SOURCES[source](frame, tmp_path), {"y": "y", "sample_weight": "w"}
        training = read_training(X, roles, target="numbers", categorical="g", scale_weights=False)
        assert list(training.schema.levels[0]) == sorted(totals.index)
        assert_allclose(training.level_weights[0], [*totals, kept.w[kept.g.isna()].sum()])
        for _ in range(2):
            assert_array_equal(codes_of(training.blocks), totals.index.get_indexer(kept.g))
        places = totals.index.get_indexer(frame.g)
        places[(places < 0) & frame.g.notna()] = UNSEEN
        assert_array_equal(codes_of(training.schema.blocks(X, "model", {})), places)


def test_a_streamed_fit_looks_its_levels_up_on_one_pass_only(tmp_path, monkeypatch):
    with lk.config(memory=2**18):
        blocks = read_training(streamed(table(words(900)), tmp_path), {}, target="none").blocks
        first = codes_of(blocks)
        monkeypatch.delattr(LevelIndex, "exact_places")
        assert_array_equal(codes_of(blocks), first)


def test_many_levels_are_matched_forgivingly():
    levels = [*map(str, range(1_000)), "Oslo"]
    schema = read_training({"g": levels * 2}, {}, target="none").schema
    expected = [*map(schema.levels[0].index, levels)]
    assert_array_equal(codes_of(schema.blocks({"g": np.arange(1e3)}, "model", {})), expected[:-1])
    new = {"g": [*levels[:-1], " OSLO", "Bergen"]}
    with pytest.warns(lk.DataWarning, match="'Bergen' in 1 row"), Remarks() as remarks:
        assert_array_equal(codes_of(schema.blocks(new, "m", {}, remarks)), [*expected, UNSEEN])


def test_labels_that_repeat_only_far_apart_are_no_identifiers(tmp_path, monkeypatch):
    monkeypatch.setattr(tally, "_WAITING_PARTS", 1)
    labels = words(2 * ROWS)
    frame = pd.DataFrame({"g": np.tile(labels[:ROWS], 2), "who": labels})
    training = read_training(streamed(frame, tmp_path), {}, target="none")
    assert training.schema.categorical == ("g",)
    assert training.schema.levels == (tuple(sorted(labels[:ROWS])),)


def test_a_column_may_have_two_million_levels_and_no_more():
    def read(count):
        return read_training({"g": np.arange(count)}, {}, target="none", categorical="g")

    assert read(2_000_000).schema.levels[0] == tuple(range(2_000_000))
    with pytest.raises(lk.DataError, match="'g' has more than 2,000,000 levels"):
        read(2_000_001)
