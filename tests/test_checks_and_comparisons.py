"""The commands `check` and `compare`, `predict --explain`, and the wording of messages."""

import json
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from test_command import TABLE, run  # noqa: F401

import likelier as lk
from likelier.cli.costs import policy_over, read_costs
from likelier.cli.flag_wording import in_flags

FORMULA = "binary~a+b+g"


@pytest.fixture
def command(run):  # noqa: F811
    run(f"fit table.csv --formula {FORMULA} --costs costs.toml -o policy.lk")
    return run


def test_a_sound_feed_passes_with_the_saved_models_own_cost(command):
    shuffled = TABLE.assign(binary=TABLE.binary.to_numpy()[::-1])
    shuffled.to_csv("new.csv", index=False)
    found = json.loads(command("check policy.lk new.csv --json").out)
    assert not found["broken"] and [row["column"] for row in found["drift"]["table"]] == [
        *"abg",
        "amount",
    ]
    assert found["outcomes"]["cost"] == pytest.approx(lk.load("policy.lk").evaluate(shuffled).cost)
    assert "miscalibrated" in command("check policy.lk new.csv").out
    for unlabelled in (TABLE.drop(columns="binary"), TABLE.assign(binary=None)):
        unlabelled.to_csv("new.csv", index=False)
        assert "outcomes" not in json.loads(command("check policy.lk new.csv --json").out)


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (TABLE.assign(a=100 * TABLE.a), "'a' lies far outside"),
        (TABLE.assign(amount=100 * TABLE.amount), "'amount' lies far outside"),
        (TABLE.assign(amount=0), "'amount' has shrunk"),
        (TABLE.assign(b=None), "'b' is empty in 100 %"),
        (TABLE.assign(g=TABLE.g.str[0]), "'g' has labels that the model never saw"),
        (TABLE.drop(columns="a"), "no column 'a'"),
        (TABLE.assign(a=TABLE.a.astype(str) + " kg"), "'a' has"),
        (
            TABLE.assign(amount=TABLE.amount.mask(TABLE.index == 5)),
            "'amount' has no value in row 7",
        ),
        (TABLE[:0], "no rows"),
    ],
)
def test_a_broken_feed_exits_with_1_and_names_the_column(command, broken, message):
    broken.drop(columns="binary").to_csv("new.csv", index=False)
    result = command("check policy.lk new.csv", status=1)
    assert result.out.startswith("The feed is broken.") and re.search(
        f"fault: .*{message}", result.err
    )


def test_models_with_no_costs_are_checked_too(run):  # noqa: F811
    run("fit table.csv --formula real~a+b -o line.lk")
    found = json.loads(run("check line.lk table.csv --json").out)["outcomes"]["table"]
    assert found[0]["value"] == pytest.approx(lk.load("line.lk").score(TABLE))
    run(f"fit table.csv --formula {FORMULA} -o classes.lk")
    found = json.loads(run("check classes.lk table.csv --json").out)["outcomes"]
    assert found["cost"] == pytest.approx(1 - lk.load("classes.lk").score(TABLE), abs=0.01)
    assert "--target must be one of" in run("check line.lk table.csv --target z", status=2).err
    run("check line.lk absent.csv", status=2)


def test_explain_adds_the_policys_columns(command):
    command("predict policy.lk table.csv --explain -o out.parquet")
    found, expected = pd.read_parquet("out.parquet"), lk.load("policy.lk").explain(TABLE)
    for name in ("action", "runner_up", "reasons"):
        assert found[name].tolist() == expected[name].tolist()
    assert_allclose(found.saving, expected.saving)


@pytest.mark.parametrize("fit", ["--formula real~a+g", f"--formula {FORMULA}"])
def test_explain_gives_a_plain_models_reasons(run, fit):  # noqa: F811
    run(f"fit table.csv {fit} -o model.lk")
    run("predict model.lk table.csv --explain -o out.csv")
    shares, reasons = lk.load("model.lk").explain(TABLE), pd.read_csv("out.csv").reasons
    weightiest = shares.drop(columns="baseline").abs().idxmax(axis=1)
    assert np.mean(reasons.str.split().str[0] == weightiest) > (0.99 if "real" in fit else 0.7)


def test_compare_gives_the_librarys_table(command):
    formulas = ["binary~a", FORMULA]
    line = f"compare table.csv --formula {formulas[0]} --formula {FORMULA} --cv 3 --json"
    for costs in (None, read_costs("costs.toml")):
        found = json.loads(command(line + " --costs costs.toml" * bool(costs)).out)
        models = {f: lk.LogisticRegression(formula=f) for f in formulas}
        models = {f: policy_over(m, costs) if costs else m for f, m in models.items()}
        expected = lk.compare(models, TABLE, cv=3)
        assert found["best"] == expected.best
        assert_allclose([row["loss"] for row in found["table"]], expected.table.loss)


def test_compare_takes_model_files_and_names(command):
    TABLE[["a", "b", "g", "amount", "binary"]].to_csv("few.csv", index=False)
    shown = command("compare few.csv policy.lk --model naive-bayes,logistic --cv 2").out
    assert all(name in shown for name in ("Held-out cost", "policy.lk", "naive-bayes", "logistic"))
    assert "--model must be" in command("compare few.csv --target a --model x", status=2).err


def test_messages_name_flags_and_not_python(run):  # noqa: F811
    Path("days.csv").write_text("day,y\n01/02/2024,1\n03/04/2024,2\n05/06/2024,4\n")
    TABLE.assign(n=(TABLE.amount * 9).round()).to_csv("counts.csv", index=False)
    said = [
        run("fit days.csv --target y", status=2).err,
        run("fit counts.csv --formula n~a --family poisson -o counts.lk").err,
        run("show counts.lk").out,
        run("fit table.csv --formula binary~s(a) --model perceptron", status=2).err,
    ]
    wanted = ["--date-format", *["negative_binomial"] * 2, "--model logistic or --model glm"]
    for text, flag in zip(said, wanted):
        assert flag in text and not re.search(r"lk\.|family=|formula=", text)
    own = "Column 'missing=x' has \"use lk.GLM\" in row 3."
    assert in_flags(own) == own


@pytest.fixture
def claims(run):  # noqa: F811
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(size=300), "years": rng.uniform(0.1, 1, 300)})
    table["claims"] = rng.poisson(3 * table.years * np.exp(table.age / 2))
    table.to_csv("claims.csv", index=False)
    run("fit claims.csv --target claims --exposure years --model glm -o claims.lk")
    return table


def test_an_exposure_in_days_breaks_the_feed(run, claims):  # noqa: F811
    days = claims.assign(years=365 * claims.years)
    days.to_csv("days.csv", index=False)
    assert "sound" in run("check claims.lk claims.csv").out
    assert "'years' is far above" in run("check claims.lk days.csv", status=1).err
    model = lk.load("claims.lk")
    with pytest.warns(lk.DataWarning, match="'years' is far above"):
        model.predict(days)
    with warnings.catch_warnings(action="error"):
        model.predict(claims, exposure=1000)


def test_compare_keeps_a_saved_models_exposure(run, claims):  # noqa: F811
    found = json.loads(run("compare claims.csv claims.lk --cv 2 --json").out)
    expected = lk.compare({"glm": lk.GLM("poisson")}, claims, "claims", 2, exposure="years")
    assert found["table"][0]["loss"] == pytest.approx(expected.table.loss.iloc[0])


def test_costs_are_compared_under_an_exposure(run, claims):  # noqa: F811
    Path("orders.toml").write_text("[loss]\nunder = 3\nover = 1\n")
    line = "compare claims.csv --target claims --exposure years --costs orders.toml --cv 2"
    assert "glm" in run(line).out
    assert "takes no 'exposure'" in run(f"{line} --model linear", status=2).err
