"""A model file loads as it was saved, or is refused at once."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from entries import make_table
from numpy.lib import format as npy
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import likelier as lk

TABLE = make_table(200)
NUMBERS = TABLE[["a", "b", "c"]]
FORMAT_1 = Path(__file__).parent / "released" / "v1"


@pytest.fixture(scope="module")
def model():
    return lk.GLM("poisson", formula="count ~ bs(a, df=4) + I(b ** 2) + g").fit(TABLE)


@pytest.fixture
def path(model, tmp_path):
    lk.save(model, tmp_path / "model.lk")
    return tmp_path / "model.lk"


def rewrite(path, change, *, checksum=True, method=zipfile.ZIP_STORED):
    """`change` takes the header and the other members. A forger can also mend the checksum."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members["model.json"])
    change(header, members)
    members["model.json"] = json.dumps(header).encode()
    if checksum:
        covered = b"".join(data for name, data in members.items() if name != "sha256")
        members["sha256"] = hashlib.sha256(covered).hexdigest()
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def test_the_same_model_gives_the_same_bytes_and_may_be_zipped_again(model, path, tmp_path):
    lk.save(lk.load(path), tmp_path / "again.lk")
    assert (tmp_path / "again.lk").read_bytes() == path.read_bytes()
    rewrite(path, lambda *_: None, method=zipfile.ZIP_DEFLATED)
    assert_array_equal(lk.load(path).predict(TABLE), model.predict(TABLE))


def test_damage_is_refused_or_touches_nothing_that_matters(model, path):
    whole, expected, refused = path.read_bytes(), model.predict(TABLE[:5]), 0
    for at in range(0, len(whole), len(whole) // 150):
        path.write_bytes(whole[:at])
        with pytest.raises(lk.DataError, match=r"model\.lk.*damaged"):
            lk.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        try:
            assert_array_equal(lk.load(path).predict(TABLE[:5]), expected)
        except lk.DataError:
            refused += 1
    assert refused > 100


def test_an_edit_is_noticed(path):
    rewrite(path, lambda header, _: header["model"].update(notes=["!"]), checksum=False)
    with pytest.raises(lk.DataError, match="altered"):
        lk.load(path)


def test_a_newer_file_says_to_upgrade(path):
    rewrite(path, lambda header, _: header.update(version=3, arrays=None), checksum=False)
    with pytest.raises(lk.DataError, match=r"newer format version 3.*Upgrade"):
        lk.load(path)


def declared(shape, dtype="<f8"):
    stream = io.BytesIO()
    npy.write_array_header_1_0(stream, {"descr": dtype, "fortran_order": False, "shape": shape})
    return stream.getvalue()


def as_parameter(value):
    return lambda header, _: header["model"]["parameters"].update(max_iter=value)


HUGE_RANGE = {"range": [0, 2**29, 1]}
FORGERIES = {
    "size that it declares": lambda _, m: m.update({"0.npy": declared((10**13,))}),
    "does not have the size": lambda _, m: m.update({"0.npy": declared((10**13, 0))}),
    "not plain data": lambda _, m: m.update({"0.npy": declared((1,), "|O") + bytes(8)}),
    "too large": lambda _, m: m.update({"0.npy": declared((2**22,)) + bytes(2**25)}),
    "not those that its header lists": lambda _, m: m.update({"run.py": b""}),
    "no version": lambda h, _: h.update(version=0),
    "'os:system', which is unknown": lambda h, _: h["model"].update(kind="os:system"),
    "'normal_prior', which is unknown": lambda h, _: h["model"].update(kind="normal_prior"),
    "'load', which is unknown": as_parameter({"kind": "load", "parameters": {"path": "x"}}),
    "unexpected keyword": lambda h, _: h["model"]["parameters"].update(predict=1),
    "unknown kind": as_parameter({"range": [0, 10**18, 1]}),
    "range among its cells": as_parameter({"labels": [[HUGE_RANGE]]}),
    "used twice": as_parameter([{"array": 0}] * 2),
    "does not suit the model's columns": lambda _, m: m.update(
        {"0.npy": declared((1,)) + bytes(8)}
    ),
    "does not list each": lambda h, _: h["model"]["columns"].update(names=["a"]),
    "model is not an object": lambda h, _: h.update(model=[1]),
}


@pytest.mark.parametrize("message", FORGERIES)
def test_a_forged_file_is_refused(message, path):
    rewrite(path, FORGERIES[message], method=zipfile.ZIP_DEFLATED)
    with pytest.raises(lk.DataError, match=message):
        lk.load(path)


def doubling(tag):
    def forge(header, _):
        for at in range(len(header["objects"]) - 1, 200 if tag == "Scorer" else 20):
            header["objects"].append({"type": tag, "state": {"model": [{"object": at}] * 2}})

    return forge


def in_state(at, **changes):
    return lambda header, _: header["objects"][at]["state"].update(changes)


@pytest.mark.parametrize(
    ("forge", "message"),
    [
        (doubling("Scorer"), "too many times"),
        (doubling("Policy"), "too many times"),
        (lambda h, _: h["objects"][-1].update(type="os:system"), "os:system"),
        (lambda h, _: h.update(model=[1]), "holds no model"),
        (in_state(-1, max_iter={"range": [0, 10**18, 1]}), "unknown kind"),
        (in_state(-2, features=HUGE_RANGE), "range in place of a tuple"),
        (in_state(-1, cluster_centers_={"array": 1}), "does not suit the model's columns"),
    ],
)
def test_a_forged_file_of_format_1_is_refused(forge, message, tmp_path):
    rewrite(path := shutil.copy(FORMAT_1 / "k-means.lk", tmp_path), forge)
    with pytest.raises(lk.DataError, match=message):
        lk.load(path)


def with_array(member, array):
    np.save(stream := io.BytesIO(), array)
    return lambda _, members: members.update({member: stream.getvalue()})


@pytest.mark.parametrize(
    "name",
    [
        "gaussian-batches",
        "gaussian-dates",
        "naive-bayes-counts",
        "gaussian-mixture-labels",
        "mixture",
        "k-means",
        "policy-prefit",
    ],
)
def test_every_axis_of_every_array_is_checked(name, tmp_path):
    lk.save(lk.load(FORMAT_1 / f"{name}.lk"), path := tmp_path / "model.lk")
    whole = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        statistics = json.loads(archive.read("model.json"))["model"].get("statistics", {})
        members = [member for member in archive.namelist() if member.endswith(".npy")]
        arrays = {member: np.load(io.BytesIO(archive.read(member))) for member in members}
    # The history of k-means may have any length.
    arrays.pop(f"{statistics.get('history', {}).get('array')}.npy", None)
    assert len(arrays) > 8
    for member, array in arrays.items():
        for axis in range(array.ndim):
            path.write_bytes(whole)
            rewrite(path, with_array(member, np.insert(array, [0] * 3, 0, axis)))
            with pytest.raises(lk.DataError, match=r"does not suit|out of range"):
                lk.load(path)


def test_a_forged_formula_runs_nothing(path, tmp_path):
    def forge(header, _):
        code = f"open({str(tmp_path / 'ran')!r}, 'w') + b"
        header.update(json.loads(json.dumps(header).replace("b ** 2", code)))

    rewrite(path, forge)
    with pytest.raises(lk.DataError):
        lk.load(path).predict(TABLE)
    assert not (tmp_path / "ran").exists()


def test_an_oversized_file_is_not_read(path):
    os.truncate(path, 2**32 + 1)
    with pytest.raises(lk.DataError, match="limit is 4 GiB"):
        lk.load(path)
    path.unlink()


def test_a_failed_save_leaves_the_old_file_whole(model, path, monkeypatch):
    before = path.read_bytes()
    with pytest.raises(TypeError, match="Cannot save Ridge"):
        lk.save(Ridge().fit([[0], [1]], [0, 1]), path)
    with pytest.raises(NotFittedError):
        lk.save(lk.GLM(), path)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(npy, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        lk.save(model, path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_file_does_not_grow_with_the_rows(tmp_path):
    for rows in 500, 20_000:
        model = lk.KMeans(3, random_state=0).fit(np.random.default_rng(0).random((rows, 2)))
        lk.save(model, tmp_path / str(rows))
    assert (tmp_path / "20000").stat().st_size < (tmp_path / "500").stat().st_size + 2000


def saved_and_loaded(model, tmp_path):
    lk.save(model, tmp_path / "model.lk")
    return lk.load(tmp_path / "model.lk")


def test_the_document_can_be_read_without_the_package(tmp_path):
    table = {"x": [0, 2, 10, 14], "sky": [*"aaab"], "kind": [True, True, False, False]}
    lk.save(lk.NaiveBayes(smoothing=0).fit(table, "kind"), tmp_path / "model.lk")
    with zipfile.ZipFile(tmp_path / "model.lk") as archive:
        header = json.loads(archive.read("model.json"))
        model = header["model"]
        gaussian, categorical = model["distributions"]
        means, variances, probabilities = (
            np.load(io.BytesIO(archive.read(f"{node['array']}.npy")))
            for node in (gaussian["means"], gaussian["variances"], categorical["probabilities"])
        )
    assert (header["version"], header["written_by"]) == (2, f"likelier {lk.__version__}")
    assert (model["kind"], model["statistics"]) == ("naive_bayes", {"rows": 4})
    assert model["columns"]["classes"] == [False, True]
    assert model["columns"]["categorical"] == [{"name": "sky", "levels": ["a", "b"]}]
    assert means.tolist() == [[12], [1]]
    assert variances.ravel() == pytest.approx([4, 1])
    assert probabilities.ravel() == pytest.approx([0.5, 0.5, 1, 0])


@pytest.mark.parametrize(
    "value",
    [
        [1, 2.0, "3", None, True, -np.inf, (4, [5])],
        range(9, 1, -2),
        {1: {True: 0.5}, "float": "inf", "array": 0, (1, 2): None},
        np.array([[1.5, 2]], np.float32),
        np.array(["a", 1], object),
        pd.Index(["a", "b"]),
        pd.Series({"no": 0.25, "yes": 0.75}, name="share"),
        pd.DataFrame({"b": [1.0, 2], "a": [3.0, 4]}, index=[7, 5]),
        {"count": lk.distributions.Poisson},
        [lk.NormalPrior(np.inf), lk.LaplacePrior(2, standardize=False), lk.ElasticNetPrior(1, 2)],
        lk.Policy(lk.GLM(lk.Tweedie(1.2)), lk.AsymmetricLoss("2 * a", 1)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_parameter_comes_back_as_it_was_given(value, tmp_path):
    model = lk.load(FORMAT_1 / "k-means.lk").set_params(init=value)
    loaded = saved_and_loaded(model, tmp_path).init
    assert type(loaded) is type(value) and repr(loaded) == repr(value)


def test_a_base_rate_may_be_a_series(tmp_path):
    base_rate = pd.Series({"yes": 0.1, "no": 0.9})
    policy = lk.Policy(lk.NaiveBayes(), base_rate=base_rate).fit(NUMBERS, TABLE.binary)
    assert_array_equal(saved_and_loaded(policy, tmp_path).risk(NUMBERS), policy.risk(NUMBERS))


@pytest.mark.parametrize("estimator", [lk.KMeans(2), lk.LinearRegression()], ids=repr)
def test_a_request_for_metadata_does_not_stop_a_save(estimator, tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        model = estimator.set_fit_request(sample_weight=True).fit(NUMBERS, TABLE.real)
    assert_array_equal(saved_and_loaded(model, tmp_path).predict(NUMBERS), model.predict(NUMBERS))


def test_the_choice_of_output_is_kept(tmp_path):
    model = lk.KMeans(2).set_output(transform="pandas").fit(NUMBERS)
    for loaded in saved_and_loaded(model, tmp_path), lk.load(FORMAT_1 / "k-means-cosine.lk"):
        assert isinstance(loaded.transform(NUMBERS), pd.DataFrame)


def test_a_subclass_is_refused_whatever_its_name(tmp_path):
    class KMeans(lk.KMeans):
        pass

    with pytest.raises(TypeError, match="Cannot save KMeans"):
        lk.save(KMeans(2).fit(NUMBERS), tmp_path / "model.lk")


def test_a_file_that_would_not_load_is_not_written(tmp_path):
    model = lk.KMeans(2).fit(NUMBERS)
    model.cluster_centers_ = model.cluster_centers_[:, :2]
    with pytest.raises(lk.DataError, match=r"model\.centres has the shape \(2, 2\)"):
        lk.save(model, tmp_path / "model.lk")
    assert not list(tmp_path.iterdir())


def test_the_migration_imports_no_model():
    code = "import sys, likelier.store.format_1; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    layers = {name.split(".")[1] for name in loaded.split() if name.startswith("likelier.")}
    assert layers == {"store", "arrays"}


@pytest.mark.parametrize(
    ("estimator", "method", "holes"),
    [
        (lk.GaussianClassifier("tied"), "decision_function", 0),
        (lk.GaussianClassifier(), "decision_function", 0),
        (lk.KMeans(2), "transform", 0.01),
    ],
    ids=["tied", "full", "k-means"],
)
def test_a_wide_model_predicts_the_same_bits(estimator, method, holes, tmp_path):
    """A loaded model inverts its covariances anew, and BLAS rounds differently on more threads."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 130)) @ rng.normal(size=(130, 130))
    rows = np.where(rng.random((20, 130)) < 0.1, np.nan, X[:20])
    model = estimator.fit(np.where(rng.random(X.shape) < holes, np.nan, X), np.arange(900) % 2)
    loaded = saved_and_loaded(model, tmp_path)
    for new in X[:20], rows:
        assert_array_equal(getattr(loaded, method)(new), getattr(model, method)(new))
