"""A model file that a release saved opens, whole, in every later one.

Never rewrite a file in `released/`. Running this module adds those that are missing.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from entries import Entry
from estimators import ESTIMATORS
from numpy.testing import assert_allclose

import likelier as lk
from likelier.store.archive import FORMAT_VERSION

RELEASED = Path(__file__).parent / "released"
LOSS = {"go": {"yes": 0, "no": "9 + abs(a)"}, "check": 2, "stop": {"yes": 6, "no": 0}}
FORMULA = "~ bs(a, df=4) + poly(b, 2) * g + scale(c)"
ENTRIES = [
    *ESTIMATORS,
    Entry(
        "formula", lk.GLM(lk.Tweedie(1.5), prior=lk.ElasticNetPrior(), formula=FORMULA), "amount"
    ),
    Entry(
        "policy",
        lk.Policy(lk.LogisticRegression(), LOSS, {"no": 0.3, "yes": 0.7}, {"check": 2}),
        "binary",
        lambda policy, X: np.c_[policy.risk(X), policy.predict(X) == "check"],
    ),
    Entry("amounts", lk.Policy(lk.LinearRegression(), lk.AsymmetricLoss(3, 1)), "real"),
]
BY_NAME = {entry.name: entry for entry in ENTRIES}


def parameters(model):
    inner = getattr(model, "model_", model)
    names = "coef_", "intercept_", "means_", "weights_", "cluster_centers_"
    return {
        name: np.asarray(getattr(inner, name)).tolist() for name in names if hasattr(inner, name)
    }


@pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("*/*.lk")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_a_released_file_has_the_same_parameters_and_predictions(path):
    model, then = lk.load(path), json.loads(path.with_suffix(".json").read_text())
    assert parameters(model) == then["parameters"]
    # Processors round differently.
    assert_allclose(
        BY_NAME[path.stem].output(model, pd.DataFrame(then["rows"])), then["output"], atol=1e-9
    )
    assert repr(model.summary())


def test_every_estimator_has_a_file_in_the_current_format():
    assert {path.stem for path in (RELEASED / f"v{FORMAT_VERSION}").glob("*.lk")} == set(BY_NAME)


if __name__ == "__main__":
    for entry in ENTRIES:
        if not (path := RELEASED / f"v{FORMAT_VERSION}" / f"{entry.name}.lk").exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            X, y = entry.data()
            lk.save(model := entry.fit(X, y), path)
            rows = X[:8].astype(object).where(X[:8].notna(), None).to_dict("list")
            output = np.asarray(entry.output(model, X[:8])).tolist()
            then = {"parameters": parameters(model), "rows": rows, "output": output}
            path.with_suffix(".json").write_text(json.dumps(then) + "\n")
