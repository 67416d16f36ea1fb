import re
import shutil

import numpy as np
import pytest
from entries import make_table
from estimators import every
from report_page import JARGON, Page

import likelier as lk

TAG = "<script>alert(1)</script>"
TABLE = make_table(300).rename(columns={"a": TAG}).replace({"no": '"><img src=x>'})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def policy_report(path):
    loss = {TAG: 2, "go": dict(zip(TABLE.binary.unique(), [0, "9 * amount"])), "stop": 3}
    policy = lk.Policy(lk.LogisticRegression(), loss, capacity={TAG: 20})
    lk.report(policy.fit(TABLE[[TAG, "b", "g", "binary"]], "binary"), TABLE, path)
    return path


@every()
def test_every_estimator_has_a_report(entry, path, plain_margins):
    X, y = entry.data(200)
    lk.report(entry.fit(X, y), X, path, y)
    page = Page(path)
    assert "held-out rows" in page.text and not re.search(r"\b(nan|inf)\b", page.main)
    assert page.advice and not re.findall(JARGON, page.main)
    assert not re.findall(r"posterior|integrated out|\b[EV][EVI]{2}\b", page.text)


def test_users_text_stays_text_and_nothing_is_fetched(policy_report):
    page = Page(policy_report)
    assert TAG in page.text and "script" not in page.tags
    assert all(source.startswith("data:") for source in page.sources)


def test_a_policys_report_returns_the_costs_that_cross_validation_finds(path):
    table = TABLE[["b", "c", "binary"]]
    loss = {"go": dict(zip(TABLE.binary.unique(), [0, 9])), "stop": 3}
    policy = lk.Policy(lk.LogisticRegression(), loss).fit(table, "binary")
    costs, expected = lk.report(policy, table, path), policy.cross_validate(table, "binary")
    assert costs.cost == pytest.approx(expected.cost)
    assert costs.baselines == pytest.approx(expected.baselines)


def test_held_out_figures_do_not_flatter_a_fit_to_noise(path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, 80)), np.arange(120) % 2
    model = lk.LogisticRegression(lk.NormalPrior()).fit(X, y)
    lk.report(model, X, path, y)
    assert model.score(X, y) > 0.9
    assert re.search("(no better|worse) than guessing", Page(path).verdict)


def test_figures_from_training_rows_are_marked(path):
    table = {"x": [1, 2, 4, 8], "y": [1, 3, 2, 6]}
    lk.report(lk.LinearRegression().fit(table, "y"), table, path)
    assert "from training rows" in Page(path).text and "held-out" not in Page(path).main


@pytest.mark.parametrize(
    ("model", "change", "verdict"),
    [
        (lk.GLM("poisson", formula="y ~ 1"), {"y": TABLE["count"]}, "no better than guessing"),
        (lk.LinearRegression(), {"y": 3.0}, "cannot show whether"),
        (lk.LogisticRegression(), {"y": [9, *TABLE.classes[1:]]}, "of the time"),
    ],
    ids=["no columns", "one value", "a class of one row"],
)
@pytest.mark.filterwarnings("ignore::likelier.DataWarning")
def test_an_odd_table_gets_a_true_verdict(model, change, verdict, path):
    table = TABLE[["b"]].assign(**change)
    lk.report(model.fit(table, "y"), table, path)
    assert verdict in Page(path).verdict


def test_a_count_model_with_the_wrong_family_is_told_so(path):
    table = make_table(600)
    lk.report(lk.GLM("poisson", formula="count ~ a").fit(table, exposure="amount"), table, path)
    assert "they are too narrow" in Page(path).main and "negative_binomial" in Page(path).text


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
def test_a_browser_shows_it_with_no_error_request_or_overflow(policy_report):
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page, events = browser.new_page(viewport={"width": 360, "height": 700}), []
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.on("request", lambda request: events.append(request.url))
        page.goto(policy_report.as_uri())
        assert events == [policy_report.as_uri()]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        browser.close()
