import formulaic
import numpy as np
import pytest
from entries import make_table
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import likelier as lk

TABLE = make_table(200)


def fit(formula, table=TABLE, **options):
    return lk.LinearRegression(formula=formula, **options).fit(table)


@pytest.mark.parametrize(
    "formula",
    [
        "real ~ a * g",
        "real ~ g * binary + b",
        "real ~ g + g:a - 1",
        "real ~ g / a",
        "real ~ (a + b + c) ** 2",
        "real ~ C(classes) + I(a ** 2) + log(amount) + {b * c}",
        "real ~ poly(a, 3) + poly(b, 2, raw=True)",
        "real ~ bs(a, df=6) + bs(b, knots=[0, 2], degree=2)",
        "real ~ scale(a) + center(b) * binary",
        "real ~ poly(a, 2) * g",
        "log(amount) ~ np.exp(a / 9) + C(g, contr.treatment('south'))",
    ],
)
def test_coefficients_are_those_of_formulaics_own_matrix(formula, tmp_path):
    y, Z = (np.asarray(side, dtype=float) for side in formulaic.model_matrix(formula, TABLE))
    expected, model = np.linalg.lstsq(Z, y[:, 0])[0], fit(formula)
    assert_allclose(np.sort(model.summary().table.estimate), np.sort(expected), atol=1e-9)
    lk.save(model, tmp_path / "model.lk")
    assert_allclose(lk.load(tmp_path / "model.lk").predict(TABLE[:3]), Z[:3] @ expected)


def test_terms_are_named_by_column_and_level():
    names = fit("real ~ C(classes) + binary * a + poly(b, 2)").term_names_
    assert names == [
        *("classes[1]", "classes[2]", "binary[yes]", "a"),
        *("poly(b, 2)[1]", "poly(b, 2)[2]", "binary[yes]:a"),
    ]


def test_awkward_column_names_and_the_dot():
    table = TABLE[["real", "a", "amount"]].set_axis(["y y", "Solar.R", "cost ($)"], axis=1)
    expected = fit("real ~ sqrt(abs(a)) + log(amount)").coef_
    assert_allclose(fit("`y y` ~ sqrt(abs(Solar.R)) + log(`cost ($)`)", table).coef_, expected)
    assert fit("`y y` ~ .", table).term_names_ == ["Solar.R", "cost ($)"]


def test_constants_come_from_all_the_rows_and_their_weights():
    table, formula = make_table(70_000), "real ~ bs(a, df=6) + poly(b, 2) + scale(c) + g"
    w = np.arange(len(table)) % 3
    weighted = lk.LinearRegression(formula=formula).fit(table, sample_weight=w)
    in_order = table.iloc[np.arange(len(table)).repeat(w)].sort_values(["g", "a"])
    assert_allclose(weighted.coef_, fit(formula, in_order).coef_, rtol=1e-7)


def test_a_circle_is_separable_after_squaring():
    x, z = np.random.default_rng(0).normal(size=(2, 200))
    table = {"x": x, "z": z, "inside": np.hypot(x, z) < 1}
    with pytest.raises(lk.SeparationError):
        lk.LogisticRegression(None, "inside ~ I(x ** 2) + I(z ** 2)").fit(table)
    assert lk.LogisticRegression(None, "inside ~ x + z").fit(table).score(table) < 0.7


def test_a_missing_number_keeps_its_row_through_a_transform():
    table = TABLE.assign(amount=TABLE.amount.mask(TABLE.index % 9 == 0))
    model = fit("real ~ log(amount) * g + bs(amount, df=4)", table)
    assert model.n_rows_ == 200 and model.term_names_[-1] == "amount[missing]"
    gaps = table.amount.isna()
    assert_allclose(model.predict(table[gaps]).mean(), table.real[gaps].mean())


def test_an_unseen_level_averages_its_interactions_too():
    model, row = fit("real ~ a * g + g * binary"), TABLE[:1]
    shares = TABLE.g.value_counts(normalize=True)
    expected = sum(share * model.predict(row.assign(g=level)) for level, share in shares.items())
    with pytest.warns(lk.DataWarning, match="'up'"):
        assert_allclose(model.predict(row.assign(g="up")), expected)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("real ~ a + amout", "no column 'amout'.*Did you mean 'amount'"),
        ("real ~ log(a)", r"'a' has -[\d.]+ in row \d+, but log\(a\) is not a finite number"),
        ("real ~ log(g)", "column 'g' is categorical"),
        ("real ~ a +", "Cannot read the formula"),
        ("real ~ -1", "nothing to estimate"),
        ("real ~ a + a ** 2", r"write I\(a \*\* 2\)"),
        ("real ~ a + log(real + 9)", "among its terms"),
        ("real ~ I(a == 2):g - 1", "every term is zero"),
        ("real ~ bs(b, lower_bound=-1e999)", "within a range"),
        ("real ~ bs(b, include_intercept=4)", "True or False"),
        ("real ~ scale(1e200 * a)", "too large"),
        ("real + a ~ b", "one target"),
        ("real ~ poly(a, 10000)", "degree must be"),
        ("real ~ poly(classes, 3)", "distinct values"),
        ("real ~ bs(a, df=b)", "plain numbers"),
        ("real ~ " + "*".join(f"v{j}" for j in range(40)), "over 10,000 terms"),
        ("real ~ I(a.sum())", "not allowed"),
        ("real ~ I([x for x in a])", "not allowed"),
    ],
)
def test_a_bad_formula_is_explained(formula, message):
    with pytest.raises(lk.DataError, match=message):
        fit(formula)


@pytest.mark.parametrize("wrapper", ["I({})", "{{{}}}", "poly({}, 2)", "poly(a, {})", "C(g, {})"])
def test_nothing_in_a_formula_is_run(wrapper, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    with pytest.raises(lk.DataError):
        fit(f"real ~ {wrapper.format(code)}")
    assert_array_equal(list(tmp_path.iterdir()), [])


PIECES = [
    *"ag~+-*:/^|.,()[]{}`'01 ",
    "real",
    "**",
    "I(",
    "C(",
    "poly(",
    "bs(",
    "log(",
    "df=",
    "1e999",
]


@pytest.mark.filterwarnings("ignore::likelier.DataWarning")
@given(pieces=st.lists(st.sampled_from(PIECES), max_size=9))
def test_any_text_gives_a_fit_or_our_own_error(pieces):
    try:
        assert np.isfinite(fit("real ~ " + "".join(pieces)).predict(TABLE)).all()
    except lk.DataError as error:
        assert str(error).endswith((".", "?"))
