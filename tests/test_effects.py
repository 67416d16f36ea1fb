"""What `lk.plot.effect` draws for a loaded model, against closed forms and its predictions."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib.dates import num2date
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import likelier as lk


def make_table(n=400):
    rng = np.random.default_rng(0)
    x, z, g = rng.uniform(1, 7, n), rng.normal(5, 1, n), rng.choice(["p", "q", "$^$"], n)
    store, day = rng.permutation(n) % 20, rng.integers(0, 900, n)
    y = np.sin(x) * (1 + (g == "p")) + z * x / 9 + rng.normal(size=20)[store] + rng.normal(size=n)
    date = pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")
    return pd.DataFrame(
        {"x": x, "z": z, "g": g, "store": store, "date": date, "flag": day % 2, "y": y}
    )


TABLE = make_table()


@pytest.fixture
def loaded(tmp_path):
    def fit(formula, table=TABLE, kind=lk.LinearRegression):
        lk.save(kind(formula=formula).fit(table), tmp_path / "model.lk")
        return lk.load(tmp_path / "model.lk")

    return fit


def drawn(model, term, **options):
    ax = Figure().subplots()
    assert lk.plot.effect(model, term, **options, ax=ax) is ax
    ax.figure.draw_without_rendering()
    return ax


def curve(ax, k=0):
    """Its x, its estimate, and half the width of its band."""
    x, y = ax.lines[k].get_data()
    corners = pd.DataFrame(ax.collections[k].get_paths()[0].vertices).groupby(0)[1]
    assert_allclose((corners.max() + corners.min()) / 2, y, atol=1e-9)
    return x, y, (corners.max() - corners.min()).to_numpy() / 2


def levels(ax, k=0):
    names = [label.get_text().replace("\\", "") for label in ax.get_yticklabels()]
    halves = [np.ptp(ends[:, 0]) / 2 for ends in ax.collections[k].get_segments()]
    return pd.DataFrame({"estimate": ax.lines[k].get_xdata(), "half": halves}, names)


def legend(ax):
    return [text.get_text().replace("\\", "") for text in ax.get_legend().texts]


def test_a_smooth_is_the_prediction_less_its_mean_and_has_its_variance(loaded):
    model = loaded("y ~ s(x)")
    x, y, half = curve(drawn(model, "s(x)", level=0.9))
    assert_allclose(x[[0, -1]], [TABLE.x.min(), TABLE.x.max()], atol=0.01)
    assert_allclose(y, model.predict({"x": x}) - TABLE.y.mean(), atol=1e-9)
    # The curve is centred, so its error is independent of the intercept's.
    df, noise = model.fit_.statistics.df, model.dispersion_
    variance = model.predict_dist({"x": x}).var() * (df - 2) / df - noise * (1 + 1 / len(TABLE))
    assert_allclose(half, stats.t.ppf(0.95, df) * np.sqrt(variance), rtol=1e-6)


def test_a_band_widens_past_the_rows(loaded):
    x, _, half = curve(drawn(loaded("y ~ s(x)"), "x", between=(7, 12)))
    assert (x[0], x[-1]) == (7, 12) and (np.diff(half) > 0).all()


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x + z - 1", "y ~ scale(x) + g"])
def test_a_number_counts_from_its_mean(loaded, formula):
    model = loaded(formula)
    x, y, half = curve(drawn(model, "x"))
    gap = (x - TABLE.x.mean()) / (TABLE.x.std() if "scale" in formula else 1)
    assert_allclose(np.ptp(x), 4 * TABLE.x.std(ddof=0))
    assert_allclose(y, model.coef_[0] * gap)
    assert_allclose(half, stats.t.ppf(0.975, model.df_residual_) * model.coef_se_[0] * abs(gap))


@pytest.mark.parametrize(
    "terms", ["poly(x, 3)", "poly(x, 2, raw=True)", "bs(x, df=5)", "x + I(x ^ 2) + I(x > 3)"]
)
def test_a_column_sums_its_terms(loaded, terms):
    model = loaded(f"y ~ {terms}")
    x, y, _ = curve(drawn(model, "x"))
    assert_allclose(y, model.predict({"x": x}) - TABLE.y.mean(), atol=1e-9)
    assert 4.9 < np.ptp(x) < 7.5


def test_a_column_that_enters_only_through_arithmetic_is_drawn_along_that(loaded):
    model = loaded("y ~ s(log(x))")
    x, y, _ = curve(ax := drawn(model, "x"))
    assert ax.get_xlabel() == "log(x)"
    assert_allclose(y, model.predict({"x": np.exp(x)}) - TABLE.y.mean(), atol=1e-9)


@pytest.mark.parametrize("formula", ["y ~ g + s(x, by=g)", "y ~ x * g"])
def test_each_level_has_a_curve(loaded, formula):
    ax = drawn(model := loaded(formula), "x")
    assert legend(ax) == ["$^$", "p", "q"]
    x = curve(ax)[0]
    gaps = [
        curve(ax, k)[1] - model.predict({"x": x, "g": [g] * len(x)})
        for k, g in enumerate(legend(ax))
    ]
    assert np.ptp(gaps) < 1e-9


@pytest.mark.parametrize("count", [3, 3_000])
def test_a_level_counts_from_the_average_of_its_category(loaded, count):
    rng = np.random.default_rng(0)
    # One level has half of the rows, so that it and the average err together.
    codes = np.append(np.arange(2 * count + 30) % count, np.ones(2 * count, int))
    table = pd.DataFrame({"g": [f"{code:04}" for code in codes], "y": rng.normal(size=len(codes))})
    table["y"] += 9 * (codes == 1)
    ax, groups = drawn(model := loaded("y ~ g", table), "g"), table.groupby("g").y
    estimate = groups.mean() - table.y.mean()
    error = np.sqrt(model.dispersion_ * (1 / groups.size() - 1 / len(table)))
    half = stats.t.ppf(0.975, len(table) - count) * error
    if count == 3:
        assert_allclose(levels(ax), np.column_stack([estimate, half]))
    else:
        assert_allclose(ax.lines[0].get_ydata(), np.sort(estimate), atol=1e-8)
        ends = np.array(ax.collections[0].get_segments())
        picked = estimate.sort_values().index[ends[:, 0, 0].astype(int) - 1]
        assert_allclose(np.ptp(ends[:, :, 1], axis=1) / 2, half[picked], rtol=1e-6)
        assert [text.get_text() for text in ax.texts] == [estimate.idxmin(), "0001"]


@pytest.mark.parametrize(("formula", "term"), [("y ~ x * g", "g"), ("y ~ x * z", "x:z")])
def test_an_effect_ignores_origins_and_baselines(loaded, formula, term):
    moved = TABLE.assign(x=TABLE.x + 100, g=TABLE.g.replace("$^$", "r"))
    one, other = (drawn(loaded(formula, table), term) for table in (TABLE, moved))
    if term == "g":
        assert_allclose(levels(one).loc[["p", "q"]], levels(other).loc[["p", "q"]])
        assert "at the average x" in one.get_xlabel()
    else:
        assert_allclose(one.collections[0].zmax, other.collections[0].zmax)


def test_a_product_of_categories_shows_its_cells(loaded):
    table = TABLE.assign(h=TABLE.flag.map({0: "no", 1: "yes"}))
    ax, cells = drawn(loaded("y ~ g * h", table), "g:h"), table.pivot_table("y", "g", "h")
    assert legend(ax) == ["no", "yes"]
    assert np.ptp([levels(ax, k).estimate - cells[h] for k, h in enumerate(cells)]) < 1e-9


def test_a_flag_has_two_values(loaded):
    found = levels(drawn(model := loaded("y ~ flag + x"), "flag"))
    assert list(found.index) == ["flag = 0", "flag = 1"]
    assert_allclose(np.diff(found.estimate), model.coef_[0])


def test_a_surface_has_the_predictions_contours(loaded):
    lines = drawn(model := loaded("y ~ te(x, z)"), "te(x,z)").collections[1]
    points = [(*p, at) for at, path in zip(lines.levels, lines.get_paths()) for p in path.vertices]
    x, z, height = np.transpose(points)
    assert len(set(height)) > 5
    assert_allclose(model.predict({"x": x, "z": z}) - TABLE.y.mean(), height, atol=0.02)


def test_a_balanced_groupings_effects_are_its_shrunken_means(loaded):
    found = levels(drawn(model := loaded("y ~ (1 | store)"), "store"))
    between, noise = model.group_sd_["store"].iloc[0] ** 2, model.dispersion_
    kept = between / (between + noise / 20)
    means = TABLE.groupby("store").y.mean().sort_values(ascending=False)
    assert list(found.index) == list(map(str, means.index))
    assert_allclose(found.estimate, kept * (means - TABLE.y.mean()))
    # The second part comes from the intercept's error.
    error = np.sqrt(between * (1 - kept) + between * kept / 20)
    assert_allclose(found.half, stats.t.ppf(0.975, model.fit_.statistics.df) * error, rtol=1e-6)


def test_a_groupings_slopes(loaded):
    table = TABLE.assign(y=TABLE.y + TABLE.x * (TABLE.store % 3))
    model = loaded("y ~ x + (1 + x | store)", table)
    slopes = model.group_effects_["store"]["x"].sort_values(ascending=False)
    assert_allclose(levels(drawn(model, "x | store")).estimate, slopes)


def test_each_class_has_its_log_odds_against_the_first(loaded):
    table = TABLE.assign(y=pd.qcut(TABLE.y, 3, labels=["a", "b", "c"]).astype(str))
    ax = drawn(model := loaded("y ~ s(x) + z", table, lk.LogisticRegression), "x")
    assert legend(ax) == ["b", "c"]
    scores = model.decision_function({"x": curve(ax)[0], "z": np.zeros(200)})
    average = model.decision_function(table.assign(z=0)).mean(axis=0)
    assert_allclose([curve(ax, k)[1] for k in (0, 1)], (scores - average).T[1:], atol=1e-9)
    z, _, half = curve(drawn(model, "z", score="c"))
    assert_allclose(half, stats.norm.ppf(0.975) * model.coef_se_[2, 0] * abs(z - TABLE.z.mean()))


def test_ordered_classes_share_one_curve(loaded):
    model = loaded("y ~ z", TABLE.assign(y=TABLE.y.clip(1, 4).round()), lk.OrdinalRegression)
    z, y, _ = curve(drawn(model, "z"))
    assert_allclose(y, model.coef_[0] * (z - TABLE.z.mean()))


def test_the_dispersion_has_effects_of_its_own():
    model = lk.GLM(formula="y ~ x", dispersion="~ z").fit(TABLE)
    z, y, _ = curve(drawn(model, "z", score="dispersion"))
    assert_allclose(y, model.summary().dispersion_table.estimate["z"] * (z - TABLE.z.mean()))


def test_a_date_and_its_parts(loaded):
    model = loaded("y ~ s(date) + weekday(date)")
    assert num2date(curve(ax := drawn(model, "date"))[0][100]).year == 2021
    assert ax.get_xlabel() == "date\n(without weekday(date))"
    x = curve(drawn(model, "date", between=("2020-06-01", "2021-06-01")))[0]
    assert np.ptp(x) == 365
    assert levels(drawn(model, "weekday(date)")).index[0] == "Monday"


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_an_arrays_column(form):
    model = lk.LinearRegression().fit(form(TABLE[["x", "z"]].to_numpy()), TABLE.y)
    z, y, _ = curve(drawn(model, model.term_names_[1]))
    assert_allclose(y, model.coef_[1] * (z - TABLE.z.mean()))


@pytest.mark.parametrize(
    ("formula", "term", "options", "message"),
    [
        ("y ~ s(x) + (1 | store)", "w", {}, r"no column or term 'w'.*'s\(x\)', '1 \| store'"),
        ("y ~ x:z", "x", {}, "only within a product.*lk.plot.regression"),
        ("y ~ log(x) + sqrt(x)", "x", {}, r"enters as 'log\(x\)', 'sqrt\(x\)'"),
        ("y ~ x", "x", {"score": "zeros"}, "no score 'zeros'"),
        ("y ~ x", "x", {"between": (2, 1)}, "lower first"),
        ("y ~ x", "x", {"level": 95}, "between 0 and 1"),
    ],
)
def test_refusals_give_the_remedy(loaded, formula, term, options, message):
    with pytest.raises(ValueError, match=message):
        drawn(loaded(formula), term, **options)
