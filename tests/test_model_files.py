"""A model file loads as it was saved, or is refused at once."""

import hashlib
import io
import json
import os
import zipfile

import numpy as np
import pytest
from entries import make_table
from numpy.lib import format as npy
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import likelier as lk

TABLE = make_table(200)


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


def state_of(header):
    return header["objects"][-1]["state"]


def test_an_edit_is_noticed(path):
    rewrite(path, lambda header, _: state_of(header).update(n_rows_=7), checksum=False)
    with pytest.raises(lk.DataError, match="altered"):
        lk.load(path)


def test_a_newer_file_says_to_upgrade(path):
    rewrite(path, lambda header, _: header.update(version=2, arrays=None), checksum=False)
    with pytest.raises(lk.DataError, match=r"newer format version 2.*Upgrade"):
        lk.load(path)


def declared(shape, dtype="<f8"):
    stream = io.BytesIO()
    npy.write_array_header_1_0(stream, {"descr": dtype, "fortran_order": False, "shape": shape})
    return stream.getvalue()


def doubling(header, _):
    for at in range(len(header["objects"]) - 1, 200):
        state = {"scale": [{"object": at}] * 2}
        header["objects"].append({"type": "GLM", "state": state})


FORGERIES = {
    "size that it declares": lambda _, m: m.update({"0.npy": declared((10**13,))}),
    "does not have the size": lambda _, m: m.update({"0.npy": declared((10**13, 0))}),
    "not plain data": lambda _, m: m.update({"0.npy": declared((1,), "|O") + bytes(8)}),
    "too large": lambda _, m: m.update({"0.npy": declared((2**22,)) + bytes(2**25)}),
    "not those that its header lists": lambda _, m: m.update({"run.py": b""}),
    "os:system": lambda h, _: h["objects"][0].update(type="os:system"),
    "would replace a part": lambda h, _: state_of(h).update(predict=1),
    "unknown kind": lambda h, _: state_of(h).update(max_iter={"range": [0, 10**18, 1]}),
    "too many times": doubling,
    "does not suit the model's columns": lambda _, m: m.update(
        {"0.npy": declared((1,)) + bytes(8)}
    ),
    "holds no model": lambda h, _: h.update(model=[1]),
}


@pytest.mark.parametrize("message", FORGERIES)
def test_a_forged_file_is_refused(message, path):
    rewrite(path, FORGERIES[message], method=zipfile.ZIP_DEFLATED)
    with pytest.raises(lk.DataError, match=message):
        lk.load(path)


def test_a_forged_formula_runs_nothing(path, tmp_path):
    def forge(header, _):
        for entry in header["objects"]:
            if "b ** 2" in str(entry["state"].get("text")) and entry["type"] == "Variable":
                entry["state"]["text"] = f"open({str(tmp_path / 'ran')!r}, 'w') + b"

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
