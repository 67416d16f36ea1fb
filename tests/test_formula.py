from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from entries import make_table
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import likelier as lk
from likelier.terms.formula import Formula, Variable

TABLE = make_table(200)


def fit(formula, table=TABLE, **options):
    return lk.LinearRegression(formula=formula, **options).fit(table)


# The table of reference/formulas.R.
i = np.arange(1, 241)
WAVES = pd.DataFrame(
    {"y": np.sin(i**2), "a": 3 + 2 * np.sin(i), "b": np.cos(1.7 * i), "k": i % 5}
).assign(g=np.array([*"pqr"])[i % 3], h=np.array([*"uv"])[i // 7 % 2], flag=i % 11 < 4)
FROM_R = pd.read_csv(Path(__file__).parent / "reference" / "formulas.csv")
TARGETS = {
    "y": WAVES.y,
    "log(a)": np.log(WAVES.a),
    "y - 1": WAVES.y - 1,
    "-y^2 / 2": -(WAVES.y**2) / 2,
    "I(y > 0)": 1.0 * (WAVES.y > 0),
}


@pytest.mark.filterwarnings("ignore::likelier.DataWarning")
@pytest.mark.parametrize(("formula", "rank", "squares"), FROM_R.to_numpy().tolist())
def test_the_model_is_that_of_r(formula, rank, squares, tmp_path):
    """The target is noise, so two designs leave the same residuals only if they span one space."""
    lk.save(model := fit(formula, WAVES), tmp_path / "model.lk")
    residuals = TARGETS[formula.split(" ~")[0]] - lk.load(tmp_path / "model.lk").predict(WAVES)
    assert_allclose(residuals @ residuals, squares, rtol=1e-9)
    assert model.summary().table.std_error.notna().sum() == rank


def test_transforms_have_their_textbook_coefficients():
    formula = "log(a) ~ scale(b) + center(k) + {b * k} + np.exp(y) + C(g, contr.treatment('q'))"
    y, a, b, k, g = (WAVES[name] for name in "yabkg")
    Z = [a**0, (b - b.mean()) / b.std(), k - k.mean(), b * k, np.exp(y), g == "p", g == "r"]
    expected = np.linalg.lstsq(np.array(Z, float).T, np.log(a))[0]
    assert_allclose(fit(formula, WAVES).coef_, expected[1:])


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("b:a + a + b", ["a", "b", "b:a"]),
        ("(k + b + a)^2", ["k", "b", "a", "k:b", "k:a", "b:a"]),
        ("h + a %in% h", ["h[v]", "h[u]:a", "h[v]:a"]),
        ("I(a^2) + I(a**2) + log(`a`+1.50) + {a*b}", ["I(a ** 2)", "log(`a` + 1.5)", "a * b"]),
        ('I(g=="p") * a', ["I(g == 'p')", "a", "I(g == 'p'):a"]),
        ("I(a>3):b", ["I(a > 3)[False]:b", "I(a > 3)[True]:b"]),
        ("I(a>3) + h - 1", ["I(a > 3)", "h[u]", "h[v]"]),
        (". - K - G - flag - y", ["a", "b", "h[v]"]),
    ],
)
def test_names_and_their_order(formula, names):
    assert fit(f"y ~ {formula}", WAVES).term_names_ == names


def test_a_column_with_a_role_can_be_removed_from_the_dot():
    model = lk.LinearRegression(formula="Y ~ . - a").fit(WAVES[[*"yab"]], sample_weight="a")
    assert model.term_names_ == ["b"]


def test_a_long_formula_needs_no_deep_stack():
    names = [f"x{j}" for j in range(2_400)]
    table = dict(zip(names, np.random.default_rng(0).normal(size=(2_400, 700))))
    table["y"] = 2 * table["x499"]
    assert_allclose(fit("y ~ " + " + ".join(names[:500]), table).coef_[-1], 2)
    assert fit("y ~ . - " + " - ".join(names[2:]), table).term_names_ == names[:2]


def test_a_text_comparison_is_missing_where_its_cell_is():
    table = WAVES.assign(g=WAVES.g.mask(i % 13 == 0))
    table["p"] = (table.g == "p").astype(float).mask(table.g.isna())
    model, by_hand = fit("y ~ I(g == 'p') * a", table), fit("y ~ p * a", table)
    assert model.term_names_[-1] == "g[missing]"
    assert_allclose(model.predict(table), by_hand.predict(table))
    model, by_hand = (fit(f"y ~ {x} + a", table.dropna()) for x in ("I(g == 'p')", "p"))
    assert_allclose(model.predict(table), by_hand.predict(table))
    with pytest.raises(lk.DataError, match="missing cells"):
        lk.LinearRegression(formula="y ~ I(g == 'p')").partial_fit(table)


def test_a_compared_level_may_be_absent_from_new_rows_and_hold_any_symbol():
    table = {"g": ["a^b ~ `TRUE`)", "c", "c", "d"], "y": [5, 1, 2, 3]}
    model = fit("y ~ I(g == 'a^b ~ `TRUE`)')", table)
    assert_allclose([*model.coef_, *model.predict({"g": ["d"]})], [3, 2])


def test_a_saved_comparison_with_no_levels_stays_a_number():
    saved = Formula(None, True, (Variable("I(a > 3)"), Variable("b", is_column=True)), ((0, 1),))
    terms = replace(fit("y ~ a:b", WAVES).terms_, formula=saved)
    assert terms.names == ["I(a > 3):b"]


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
    table = table.set_axis(["class", "x.1", "yield"], axis=1)
    assert_allclose(fit("class ~ sqrt(abs(x.1)) + log(yield)", table).coef_, expected)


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
    assert_allclose(model.predict(table[gaps]).mean(), table.real[gaps].mean(), atol=0.05)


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
        ("real ~ I(1 * (a == 2)):g - 1", "every term is zero"),
        ("real ~ bs(b, lower_bound=-1e999)", "within a range"),
        ("real ~ bs(b, include_intercept=4)", "True or False"),
        ("real ~ scale(1e200 * a)", "too large"),
        ("real + a ~ b", "one target"),
        ("real ~ poly(a, 10000)", "degree must be"),
        ("real ~ poly(classes, 3)", "distinct values"),
        ("real ~ bs(a, df=b)", "plain numbers"),
        ("real ~ " + "*".join(f"v{j}" for j in range(40)), "over 10,000 terms"),
        ("real - a ~ b", "Add 'real - a' to the table as a column"),
        ("I(g == 'east') ~ b", "to the table as a column"),
        ("real ~ a ~ b", "one '~'"),
        ("real ~ . - amout", "no column 'amout', which the formula removes.*'amount'"),
        ("real ~ a - log(amout)", "no column 'amout'"),
        ("real ~ poly(a, b, degree=2)", "takes one column"),
        ("real ~ bs(a, b, df=4)", "takes one column"),
        ("real ~ poly(a, 2, degree=3)", "an option twice"),
        ("real ~ bs(a, df=9, knots=[1])", "df or knots"),
        ("real ~ scale(a, center=5)", "True or False"),
        ("real ~ poly(a, 2, raw='no')", "True or False"),
        ("real ~ factor(g, levels=c('west', 'east'))", "no option levels"),
        ("real ~ C(g, Treatment(drop='west'))", "no option drop"),
        ("real ~ a:g + g:binary - 1", r"Add the term g\."),
        ("real ~ a:b + a:g", r"Add the term a\."),
        ("real ~ factor(classes) + classes:a", "both as a category and as a number"),
        ("real ~ a:1", "a term on each side"),
        ("real ~ 2 * a", r"arithmetic and comparisons inside I\(\)"),
        ("real ~ (a + b)^0.5", "whole power"),
        ("real ~ I(g == 'eats')", "no level 'eats'.*'east'"),
        ("real ~ I(a == 'east')", "holds numbers"),
        ("real ~ I(g < 'east')", "not allowed"),
        ("real ~ log(g == 'east')", r"In row \d+, .* is not a finite number"),
        ("count ~ a + offset(log(amount))", "offset=, or as exposure="),
        ("cbind(count, classes) ~ a", "trials="),
        ("real ~ a:(1 | g)", "a term by itself"),
        ("real ~ log(a", "Close the"),
        ("real ~ " + "(" * 500 + "a" + ")" * 500, "nests over 100"),
        ("real ~ " + "-" * 500 + "a", "nests over 100"),
        ("real ~ I(" + "a+" * 500 + "a)", "nests over 100"),
        ("real ~ I(a.sum())", "not allowed"),
        ("real ~ I([x for x in a])", "Cannot read"),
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
