import warnings

import numpy as np
import pytest
from entries import make_table
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.neighbors import KNeighborsClassifier

import likelier as lk

# Unescaped, each of these would stop matplotlib's reader of mathematics.
A, NO = r"$\bad{ cost$", "_$^$"
TABLE = make_table(300).rename(columns={"a": A}).replace({"no": NO})
NUMBERS = TABLE[[A, "b", "c"]]
LOSS = {"go": {"yes": 0, NO: 9}, "$^$": 2, "stop": {"yes": 6, NO: 0}}


def fitted(model, target=None):
    with warnings.catch_warnings(action="ignore"):
        return (
            model.fit(NUMBERS) if target is None else model.fit(TABLE[[*NUMBERS, target]], target)
        )


def policy(**options):
    return fitted(lk.Policy(lk.LogisticRegression(), LOSS, **options), "binary")


PLOTS = {
    "regression": lambda: (fitted(lk.GLM("poisson"), "count"), TABLE),
    "residuals": lambda: (fitted(lk.GLM("gamma"), "amount"), TABLE),
    "coefficients": lambda: (fitted(lk.LogisticRegression(), "classes"),),
    "posterior": lambda: (lk.distributions.NormalInverseGamma(), TABLE.real),
    "calibration": lambda: (fitted(lk.NaiveBayes(), "classes"), TABLE),
    "regions": lambda: (policy(capacity={"$^$": 0.1}), TABLE),
    "losses": lambda: (),
    "risk": lambda: (policy(),),
    "capacity": lambda: (policy(capacity={"$^$": 30}), TABLE),
    "clusters": lambda: (fitted(lk.GaussianMixture(3)), TABLE),
    "selection": lambda: (fitted(lk.GaussianMixture(range(1, 5))),),
    "em": lambda: (fitted(lk.GaussianMixture(3)),),
    "steps": lambda: (lk.GaussianMixture(3), NUMBERS),
}


def drawn(name, *arguments, **options):
    ax = Figure().subplots()
    assert getattr(lk.plot, name)(*arguments, **options, ax=ax) is ax
    ax.figure.draw_without_rendering()
    return ax


@pytest.mark.parametrize("name", lk.plot.__all__)
def test_each_plot_draws_on_the_axes_that_it_is_given(name):
    ax = drawn(name, *PLOTS[name]())
    assert ax.has_data() or len(ax.child_axes) == 4


def test_without_axes_a_plot_makes_a_figure():
    figure = lk.plot.losses().figure
    assert figure is pyplot.gcf()
    pyplot.close(figure)


def test_the_band_is_the_predictive_interval():
    model = lk.LinearRegression().fit(TABLE[["b"]].to_numpy(), TABLE.real)
    ax = drawn("regression", model, TABLE[["b"]].to_numpy(), TABLE.real, level=0.5)
    x, y = ax.lines[0].get_data()
    assert_allclose(y, model.predict(x[:, None]))
    low, high = model.predict_dist(x[:, None]).interval(0.5)
    heights = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose([heights.min(), heights.max()], [low.min(), high.max()])


def test_the_risk_plot_marks_the_thresholds():
    labels = [text.get_text() for text in drawn("risk", policy()).texts]
    assert labels == [f"{p:.3g}" for p in policy().thresholds().probability_to[:-1]]


def test_more_capacity_never_costs_more():
    costs = drawn("capacity", policy(capacity={"$^$": 0.1}), TABLE).lines[0].get_ydata()
    assert (np.diff(costs) <= 1e-12).all() and costs[-1] < costs[0]


def test_regions_of_another_librarys_classifier_on_a_large_table():
    table = make_table(20_000)
    X = table[["a", "b"]].to_numpy()
    ax = drawn(
        "regions", KNeighborsClassifier().fit(X[:500], table.classes[:500]), X, table.classes
    )
    assert sum(len(dots.get_offsets()) for dots in ax.collections[-3:]) == 600


@pytest.mark.parametrize("name", ["clusters", "selection", "steps"])
def test_plots_of_k_means(name):
    ax = drawn(name, fitted(lk.KMeans(range(1, 5))), *[NUMBERS] * (name != "selection"))
    assert ax.has_data() or len(ax.child_axes) == 4


def test_steps_of_the_perceptron():
    assert len(drawn("steps", lk.Perceptron(), NUMBERS, TABLE.binary, after=[1, 5]).child_axes) == 2
