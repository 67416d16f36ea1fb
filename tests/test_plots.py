"""What each plot draws, against closed forms, SciPy and scikit-learn."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from entries import make_table
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn import mixture
from sklearn.calibration import calibration_curve
from sklearn.linear_model import PoissonRegressor
from sklearn.neighbors import KNeighborsClassifier

import likelier as lk

# Unescaped, each of these would stop matplotlib's reader of mathematics.
A, NO, ASK = r"$\bad{ cost$", "_$^$", "$^$"
TABLE = make_table(300).rename(columns={"a": A}).replace({"no": NO})
NUMBERS = TABLE[[A, "b", "c"]]
X = NUMBERS.to_numpy()
START = np.array([[0.0, 0, 0], [1, 1, 0], [1, 0, 1]])
LOSS = {"go": {"yes": 0, NO: 9}, ASK: 2, "stop": {"yes": 6, NO: 0}}


def fitted(model, target=None):
    with warnings.catch_warnings(action="ignore"):
        return (
            model.fit(NUMBERS) if target is None else model.fit(TABLE[[*NUMBERS, target]], target)
        )


def drawn(name, *arguments, **options):
    ax = Figure().subplots()
    assert getattr(lk.plot, name)(*arguments, **options, ax=ax) is ax
    ax.figure.draw_without_rendering()
    return ax


def texts(artists):
    return [text.get_text().replace(r"\$", "$").strip() for text in artists]


def legend(ax):
    return texts(ax.get_legend().texts)


def test_every_plot_is_tested_here():
    assert [name for name in lk.plot.__all__ if f"test_{name}" not in globals()] == []


def test_without_axes_a_plot_makes_a_figure():
    figure = lk.plot.losses().figure
    assert figure is pyplot.gcf()
    pyplot.close(figure)


def least_squares(rows):
    """The textbook's fit of `real`: coefficients, their covariance, and the rows' predictive t."""
    Z, new, df = np.c_[np.ones(len(X)), X], np.c_[np.ones(len(rows)), rows], len(X) - 4
    coef, (squares,), *_ = np.linalg.lstsq(Z, TABLE.real)
    covariance = squares / df * np.linalg.inv(Z.T @ Z)
    scale = np.sqrt(squares / df + (new @ covariance * new).sum(axis=1))
    return coef, covariance, stats.t(df, new @ coef, scale)


def typical(rows, varied):
    """Rows at the columns' medians, except for the columns that `varied` gives by position."""
    table = np.tile(np.median(X, axis=0), (rows, 1))
    table[:, list(varied)] = np.transpose(list(varied.values()))
    return table


def test_regression():
    ax = drawn("regression", fitted(lk.LinearRegression(), "real"), TABLE, x="b", level=0.5)
    (x, y), (band, dots) = ax.lines[0].get_data(), ax.collections
    outcome = least_squares(typical(len(x), {1: x}))[2]
    assert (x[0], x[-1]) == (TABLE.b.min(), TABLE.b.max())
    assert_allclose(y, outcome.mean())
    edges = pd.DataFrame(band.get_paths()[0].vertices).groupby(0)[1].agg(["min", "max"])
    assert_allclose(edges.T, outcome.interval(0.5))
    assert_allclose(dots.get_offsets(), TABLE[["b", "real"]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("b", "real")


def test_regression_of_counts_is_on_the_scale_of_the_counts():
    x, y = drawn("regression", fitted(lk.GLM("poisson"), "count"), TABLE).lines[0].get_data()
    theirs = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10).fit(X, TABLE["count"])
    assert_allclose(y, theirs.predict(typical(len(x), {0: x})), rtol=1e-5)


def test_regression_of_an_array():
    model = lk.LinearRegression().fit(X[:, :1], TABLE.real)
    x, y = drawn("regression", model, X[:, :1], TABLE.real).lines[0].get_data()
    assert_allclose(y, np.polyval(np.polyfit(X[:, 0], TABLE.real, 1), x))


def test_residuals():
    ax = drawn("residuals", fitted(lk.LinearRegression(), "real"), TABLE)
    outcome = least_squares(X)[2]
    expected = np.c_[outcome.mean(), stats.norm.ppf(outcome.cdf(TABLE.real))]
    assert_allclose(ax.collections[0].get_offsets(), expected, atol=1e-6)
    local_means = expected[outcome.mean().argsort()].reshape(12, 25, 2).mean(axis=1)
    assert_allclose(ax.lines[-1].get_xydata(), local_means, atol=1e-6)


@pytest.mark.parametrize(
    ("family", "target"), [("gamma", "amount"), ("negative_binomial", "count")]
)
def test_residuals_of_the_right_family_are_standard_normal(family, target):
    dots = drawn("residuals", fitted(lk.GLM(family), target), TABLE).collections[0].get_offsets()
    assert len(dots) == len(X) and stats.kstest(dots[:, 1], "norm").pvalue > 0.05


def test_coefficients():
    ax = drawn("coefficients", fitted(lk.LinearRegression(), "real"), level=0.8)
    coef, covariance, _ = least_squares(X)
    effects = coef[1:] * X.std(axis=0)
    ends = stats.t.interval(0.8, 296, effects, np.sqrt(covariance.diagonal()[1:]) * X.std(axis=0))
    order = np.argsort(abs(effects))
    assert texts(ax.get_yticklabels()) == list(NUMBERS.columns[order])
    assert_allclose(ax.lines[-1].get_xydata(), np.c_[effects[order], ax.get_yticks()])
    bars = np.array(ax.collections[0].get_segments())
    assert_allclose(bars[:, :, 0], np.transpose(ends)[order])


def test_coefficients_of_several_classes_keep_their_names():
    ax = drawn("coefficients", model := fitted(lk.LogisticRegression(), "classes"))
    table, names = model.summary().table, texts(ax.get_yticklabels())
    expected = {
        f"{label}: {term}": estimate * NUMBERS[term].std(ddof=0)
        for (label, term), estimate in table.estimate.items()
        if term in NUMBERS
    }
    assert len(names) >= 6 and dict(zip(names, ax.lines[-1].get_xdata())) == pytest.approx(expected)


def test_posterior():
    ax = drawn("posterior", lk.distributions.NormalInverseGamma(0, 1, 1, 1), TABLE.real)
    assert legend(ax) == ["prior", "n = 1", "n = 7", "n = 45", "n = 300"]
    for line, n in zip(ax.lines, [0, 1, 7, 45, 300], strict=True):
        seen, (grid, density) = TABLE.real[:n], line.get_data()
        mean, rate = seen.sum() / (1 + n), 1 + ((seen**2).sum() - seen.sum() ** 2 / (1 + n)) / 2
        belief = stats.t(2 + n, mean, np.sqrt(rate / (1 + n / 2) / (1 + n)))
        assert_allclose(density, belief.pdf(grid))
    assert np.trapezoid(density, grid) > 0.999


def test_calibration():
    ax = drawn("calibration", model := fitted(lk.NaiveBayes(), "classes"), TABLE)
    assert legend(ax) == ["0", "1", "2", "ideal"]
    for k, probs in enumerate(model.predict_proba(NUMBERS).T):
        true, said = calibration_curve(TABLE.classes == k, probs, n_bins=6)
        assert_allclose(ax.lines[1 + k].get_data(), [said, true])
        rows = np.histogram(probs, 6, (0, 1))[0]
        wilson = [
            stats.binomtest(round(share * n), n).proportion_ci(0.9, "wilson")
            for share, n in zip(true, rows[rows > 0])
        ]
        assert_allclose(np.array(ax.collections[k].get_segments())[:, :, 1], wilson, atol=1e-4)


def test_lift():
    ax = drawn("lift", model := fitted(lk.LogisticRegression(), "binary"), TABLE, label=NO)
    chance = model.predict_proba(TABLE)[:, 0]
    tenths = np.argsort(-chance).reshape(10, -1)
    happened = (TABLE.binary == NO).to_numpy()[tenths].mean(axis=1)
    assert_allclose([bar.get_height() for bar in ax.patches], happened, atol=1e-12)
    assert_allclose(ax.lines[0].get_ydata(), chance[tenths].mean(axis=1))
    assert f"{happened[0] / happened.mean():.1f} times" in texts(ax.texts)[0]
    with pytest.raises(lk.DataError, match="Choose one with label="):
        lk.plot.lift(fitted(lk.NaiveBayes(), "classes"), TABLE)


def test_tied_predictions_show_no_lift_in_a_sorted_table():
    rows = TABLE.sort_values("count").assign(time=lambda rows: 1 + rows.b.abs())
    model = lk.GLM("poisson", formula="count ~ 1").fit(rows, exposure="time")
    heights = [bar.get_height() for bar in drawn("lift", model, rows).patches]
    assert_allclose(heights, rows["count"].sum() / rows.time.sum())


@pytest.mark.parametrize("model", [lk.GLM("poisson"), PoissonRegressor()], ids=["ours", "theirs"])
def test_calibration_of_counts(model):
    y = TABLE["count"].to_numpy()
    ax = drawn("calibration", model.fit(X, y), X, y)
    bins = np.argsort(mean := model.predict(X)).reshape(6, -1)
    assert_allclose(ax.lines[1].get_data(), [mean[bins].mean(axis=1), y[bins].mean(axis=1)])
    widths = np.ptp(np.array(ax.collections[0].get_segments())[:, :, 1], axis=1)
    assert_allclose(widths, 2 * 1.645 * (y - mean)[bins].std(axis=1) / np.sqrt(50))


def policy(**options):
    return fitted(lk.Policy(lk.LogisticRegression(), LOSS, **options), "binary")


def risks(policy, rows):
    yes = policy.model_.predict_dist(pd.DataFrame(rows, columns=NUMBERS.columns)).probs[:, 1]
    return np.c_[9 * (1 - yes), np.full(len(yes), 2), 6 * yes]


def savings_of_asking(policy):
    """Largest first."""
    return np.sort(risks(policy, X)[:, [0, 2]].min(axis=1) - 2)[::-1].clip(0)


def shaded(ax):
    """Points across the plot, and the colour of the region that each lies in."""
    points = np.random.default_rng(0).uniform(*np.c_[ax.get_xlim(), ax.get_ylim()], (1000, 2))
    colours = np.full((len(points), 3), np.nan)
    for region in (each for each in ax.collections if isinstance(each, ContourSet)):
        rings = [type(path)(ring) for path in region.get_paths() for ring in path.to_polygons()]
        inside = sum(ring.contains_points(points) for ring in rings) % 2 == 1
        colours[inside] = region.get_facecolor()[0, :3]
    return points, colours


def test_regions():
    limited = policy(capacity={ASK: 30})
    ax = drawn("regions", limited, TABLE, columns=["c", A])
    assert legend(ax) == [*LOSS, NO, "yes"]
    points, colours = shaded(ax)
    price = savings_of_asking(limited)[29:31].mean()
    costs = risks(limited, typical(len(points), {2: points[:, 0], 0: points[:, 1]}))
    best = np.argmin(costs + np.array([0, price, 0]), axis=1)
    key = np.array([to_rgb(patch.get_facecolor()) for patch in ax.get_legend().get_patches()])
    # Borders follow a grid, so a few points beside one fall on its other side.
    assert np.isclose(colours, key[best]).all(axis=1).mean() > 0.98 and np.bincount(best)[1] > 40
    for dots, label in zip(ax.collections[-2:], [NO, "yes"]):
        assert_allclose(dots.get_offsets(), TABLE[TABLE.binary == label][["c", A]])


def test_regions_of_another_librarys_classifier_on_a_large_table():
    table = make_table(20_000)
    X = table[["a", "b"]].to_numpy()
    ax = drawn(
        "regions", KNeighborsClassifier().fit(X[:500], table.classes[:500]), X, table.classes
    )
    assert sum(len(dots.get_offsets()) for dots in ax.collections[-3:]) == 600


def test_losses():
    ax = drawn("losses")
    at_margins = {
        "0-1": [1, 0, 0],
        "squared": [4, 0.25, 1],
        "hinge": [2, 0.5, 0],
        "logistic": np.log2(1 + np.exp([1, -0.5, -2])),
        "sigmoid": 1 - np.tanh([-0.5, 0.25, 1]),
        "perceptron": [1, 0, 0],
    }
    assert legend(ax) == list(at_margins)
    found = [np.interp([-1, 0.5, 2], *line.get_xydata().T) for line in ax.lines]
    assert_allclose(found, list(at_margins.values()), atol=1e-9)


def test_risk():
    ax = drawn("risk", policy(), state="yes")
    assert legend(ax) == list(LOSS) and ax.get_xlabel() == "probability of yes"
    assert_allclose([line.get_ydata() for line in ax.lines[:3]], [[9, 0], [2, 2], [0, 6]])
    # Asking costs 2, which stopping reaches at 1/3, and going at 7/9.
    least = [line.get_xydata() for line in ax.lines if line.get_linewidth() > 3]
    corners = [[0, 0], [1 / 3, 2], [7 / 9, 2], [1, 0]]
    assert_allclose(least, [corners[:2], corners[1:3], corners[2:]], atol=1e-12)
    assert texts(ax.texts) == ["0.333", "0.778"]


def test_capacity():
    limited = policy(capacity={ASK: 30})
    curve, now = (line.get_xydata() for line in drawn("capacity", limited, TABLE).lines)
    saved = np.r_[0, savings_of_asking(limited).cumsum()] / len(X)
    costs = risks(limited, X)[:, [0, 2]].min(axis=1).mean() - saved
    assert_allclose(curve[:, 1], costs[np.rint(curve[:, 0] / 100 * len(X)).astype(int)])
    assert_allclose(curve[[0, -1], 1], costs[[0, -1]])
    assert_allclose(now, [[10, costs[30]]])


@cache
def their_mixture(count):
    starts = [[0, 0, 0], [0, 7, -3], [6, 0, 3]][:count]
    theirs = mixture.GaussianMixture(count, tol=1e-10, reg_covar=0, means_init=starts)
    return theirs.set_params(random_state=0).fit(X)


def test_clusters():
    ax = drawn("clusters", fitted(lk.GaussianMixture(3, "full")), TABLE, columns=["c", A])
    theirs, pair, centres = their_mixture(3), [2, 0], ax.lines[-1].get_xydata()
    matching = cdist(centres, theirs.means_[:, pair]).argmin(axis=1)
    assert sorted(matching) == [0, 1, 2]
    assert_allclose(centres, theirs.means_[matching][:, pair], atol=1e-3)
    for k, dots, ellipse in zip(matching, ax.collections, ax.lines[:-1], strict=True):
        assert_allclose(dots.get_offsets(), X[theirs.predict(X) == k][:, pair])
        gaps = ellipse.get_xydata() - theirs.means_[k, pair]
        squares = (gaps @ np.linalg.inv(theirs.covariances_[k][pair][:, pair]) * gaps).sum(axis=1)
        assert_allclose(squares, stats.chi2.ppf(0.9, 2), rtol=1e-2)


def test_clusters_of_k_means():
    ax = drawn("clusters", fitted(lk.KMeans(3)), NUMBERS)
    groups = [dots.get_offsets() for dots in ax.collections]
    assert sum(map(len, groups)) == len(X)
    assert_allclose(ax.lines[0].get_xydata(), [dots.mean(axis=0) for dots in groups])


def test_selection():
    curve, chosen = drawn("selection", fitted(lk.GaussianMixture(range(1, 5), "full"))).lines
    counts, bic = curve.get_data()
    assert list(counts) == [1, 2, 3, 4] and list(chosen.get_xdata()) == [3, 3]
    assert_allclose(np.take(bic, [0, 2]), [their_mixture(k).bic(X) for k in (1, 3)], rtol=1e-6)


def test_selection_says_each_structure_in_words_that_fit_the_figure():
    ax = Figure((4.4, 3.6), layout="constrained").subplots()
    lk.plot.selection(fitted(lk.GaussianMixture([2, 3], ["EEE", "VVV", "VII"], n_init=1)), ax=ax)
    ax.figure.draw_without_rendering()
    assert set(texts(ax.get_legend().get_texts())) == {
        "equal size, equal shape, equal tilt",
        "own size, own shape, own tilt",
        "own size, round",
        "chosen",
    }
    assert ax.get_legend().get_window_extent().x1 < ax.figure.bbox.x1


@pytest.mark.parametrize(
    ("name", "model", "target", "needed"),
    [
        ("regions", lk.LinearRegression(), "c", "a classifier"),
        ("regions", lk.KMeans(2), None, "a classifier"),
        ("residuals", lk.LogisticRegression(), "binary", "a regression"),
        ("residuals", lk.KMeans(2), None, "a regression"),
        ("regression", lk.NaiveBayes(), "binary", "a regression"),
        ("calibration", lk.GaussianMixture(1), None, "a classifier or a regression"),
        ("clusters", lk.LinearRegression(), "c", "a clustering"),
        ("selection", lk.KMeans(2), None, "a clustering that has chosen"),
        ("em", lk.KMeans(2), None, "a fitted mixture"),
        ("risk", lk.NaiveBayes(), "binary", "an lk.Policy"),
        ("capacity", lk.NaiveBayes(), "binary", "an lk.Policy"),
    ],
)
def test_the_wrong_kind_of_model_is_told_what_a_plot_needs(name, model, target, needed):
    model = model.fit(NUMBERS, "c") if target == "c" else fitted(model, target)
    table = () if name in ("selection", "em", "risk") else (TABLE,)
    with pytest.raises(lk.DataError, match=f"needs {needed}.*This {type(model).__name__} is not"):
        drawn(name, model, *table)


def test_selection_of_k_means():
    curve, chosen = drawn("selection", fitted(lk.KMeans(range(1, 5)))).lines
    counts, gaps = curve.get_xydata().T
    assert list(counts) == [1, 2, 3, 4] and counts[gaps.argmax()] == chosen.get_xdata()[0] == 3


def test_em():
    ax = drawn("em", fitted(lk.GaussianMixture(3, "full", means_init=START)))
    stairs, objective = (line.get_ydata() for line in ax.lines)
    assert legend(ax) == ["objective", "Jensen's bound"] and len(objective) > 2
    assert_allclose(objective[-1], their_mixture(3).score(X) * len(X), rtol=1e-6)
    # Each bound lies between the objective before its M step and the objective after it.
    assert_array_equal(stairs[1::2], objective)
    assert (np.diff(stairs[1:]) > -1e-6).all() and objective[0] < stairs[2] < objective[1]


def centres_in(panel):
    return sorted(panel.lines[-1].get_xydata().tolist())


def test_steps():
    ax = drawn("steps", lk.KMeans(3, init=START), NUMBERS, after=[1, 2], columns=[A, "b"])
    assert [panel.get_title() for panel in ax.child_axes] == ["step 1", "step 2"]
    centres = START
    for panel in ax.child_axes:
        nearest = cdist(X, centres).argmin(axis=1)
        centres = np.array([X[nearest == k].mean(axis=0) for k in range(3)])
        assert_allclose(centres_in(panel), sorted(centres[:, :2].tolist()))


def test_steps_of_a_mixture_approach_its_fit():
    ax = drawn("steps", lk.GaussianMixture(3, "full"), NUMBERS, columns=[A, "b"])
    best = their_mixture(3).means_[:, :2]
    misses = [cdist(best, centres_in(panel)).min(axis=1).max() for panel in ax.child_axes]
    assert len(misses) == 4 and misses[-1] < 1e-2 < misses[0]


def test_steps_of_the_perceptron_end_by_separating_the_classes():
    above = X[:, 1] > 3.5
    ax = drawn("steps", lk.Perceptron(), X[:, :2], above, after=[1, 50])
    assert [panel.get_title() for panel in ax.child_axes] == ["pass 1", "pass 50"]
    regions = ax.child_axes[-1].collections[:2]
    for region, rows in zip(regions, [X[~above, :2], X[above, :2]]):
        assert region.get_paths()[0].contains_points(rows).mean() > 0.98


def test_effect():
    """A number's line is its coefficient, from its mean. `test_effects.py` has the other shapes."""
    model = lk.LinearRegression().fit(NUMBERS, "b")
    ax = drawn("effect", model, A)
    x, y = ax.lines[0].get_data()
    assert_allclose(y, model.coef_[0] * (x - TABLE[A].mean()), atol=1e-12)
    assert texts([ax.xaxis.label]) == [A]
