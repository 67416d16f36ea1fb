"""Whole numbers that name rows or places are not measurements."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from estimators import every
from numpy.testing import assert_allclose

import likelier as lk

ROWS = 120
SERIAL = 1001 + np.arange(ROWS)


def table(**columns):
    """Sorted by its outcome, so that a serial number predicts it."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROWS)
    return pd.DataFrame({**columns, "x": x, "y": x + rng.normal(size=ROWS) + (SERIAL > 1060)})


def fit(X, **options):
    return lk.LinearRegression(**options).fit(X, "y")


def left_out(name):
    return pytest.warns(lk.DataWarning, match=f"Left out {name!r}")


@pytest.mark.parametrize(
    "name",
    [
        *("id", "ID", "customer_id", "PassengerId", "userID", "CUSTOMERID", "id_client", "case.id"),
        *("CustomerNo", "order number", "Invoice #", "acct_num", "Policy No.", "product_key"),
        *("rownames", "Unnamed: 0", "RowNumber", "index", "No", "subject", "id_cliente", "id_x"),
    ],
)
def test_names_of_identifiers(name):
    rows = table(**{name: SERIAL})
    with left_out(name):
        model = fit(rows)
    assert_allclose(model.coef_, np.polyfit(rows.x, rows.y, 1)[:1])
    assert len(model.predict(rows[["x"]])) == ROWS


@pytest.mark.parametrize(
    "name",
    [
        *("number_of_visits", "paid", "humid", "amount_paid", "COVID", "grid", "lipid", "year"),
        *("num_orders", "order_count", "orders_per_customer_id", "price_index", "week_number"),
        *("atomic number", "zip_population", "income_by_zip", "Unnamed: 3", "idle", "customers"),
    ],
)
def test_names_of_measurements(name):
    assert fit(table(**{name: SERIAL})).term_names_ == [name, "x"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", SERIAL / 7),
        ("valid_id", SERIAL % 2),
        ("order_number", SERIAL % 6),
        ("index", SERIAL % 50),
        ("number", SERIAL**2),
        ("id", pd.date_range("2024-01-01", periods=ROWS)),
    ],
)
def test_values_of_measurements(name, values):
    assert fit(table(**{name: values})).term_names_ == [name, "x"]


@pytest.mark.parametrize(
    "values",
    [
        SERIAL // 3,
        np.where(SERIAL % 9, SERIAL, np.nan),
        np.random.default_rng(0).integers(-(2**62), 2**62, ROWS),
        7_300_000_000_000_000_000 + SERIAL,
        [f"{number:06}" for number in SERIAL // 3],
    ],
    ids=["repeated", "gaps", "hashed", "long", "padded"],
)
@pytest.mark.parametrize("source", ["pandas", "polars", "csv", "parquet", "dask"])
def test_identifiers_on_every_source(values, source, tmp_path):
    rows = table(customer_id=values)
    if source in ("csv", "parquet"):
        getattr(rows, f"to_{source}")(X := tmp_path / f"rows.{source}", index=False)
    else:
        X = {"pandas": rows, "polars": pl.from_pandas(rows), "dask": dd.from_pandas(rows, 5)}[
            source
        ]
    with left_out("customer_id"):
        assert_allclose(fit(X).coef_, np.polyfit(rows.x, rows.y, 1)[:1])


@every()
def test_every_estimator_leaves_an_identifier_out(entry):
    X, y = entry.data()
    numbered = X.assign(customer_id=np.arange(len(X)))
    with left_out("customer_id"):
        model = entry.fit(numbered, y)
    assert_allclose(entry.output(model, numbered), entry.output(entry.fit(X, y), X))


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize(("codes", "terms"), [(ROWS, 1), (40, 1), (5, 5)])
def test_weights_and_repeats_get_one_verdict(codes, terms):
    rows = table(store_id=SERIAL % codes).assign(w=SERIAL % 4)
    weighted = lk.LinearRegression().fit(rows, "y", "w")
    repeated = fit(rows.loc[rows.index.repeat(rows.w)].drop(columns="w"))
    assert len(weighted.coef_) == terms
    assert_allclose(weighted.coef_, repeated.coef_)


def test_a_column_that_the_user_named_is_left_alone():
    rows = table(id=SERIAL // 3, zip=SERIAL % 3 + 10_000)
    assert fit(rows, formula="y ~ id + zip").term_names_ == ["id", "zip"]
    assert len(fit(rows[["id", "y"]], categorical="id").coef_) == rows.id.nunique() - 1
    assert lk.LinearRegression().fit(rows[["id", "x"]], "id").term_names_ == ["x"]
    bayes = lk.NaiveBayes({"id": "gaussian"}).fit(rows[["id"]], rows.y > 0)
    assert_allclose(bayes.means_[:, 0], rows.id.groupby(rows.y > 0).mean())
    centres = lk.KMeans(2, init=rows[["id", "x"]][::100]).fit(rows[["id", "x"]]).cluster_centers_
    assert centres.shape == (2, 2)


@pytest.mark.parametrize("name", ["zip", "ZipCode", "postcode", "billing_postal_code", "PLZ"])
@pytest.mark.parametrize("fitted_as", ["number", "float", "text", "file"])
def test_a_postcode_is_a_category_however_it_is_stored(name, fitted_as, tmp_path):
    codes, text = np.array([2139, 10001, 94110]), np.array(["02139", "10001", "94110"])
    stored = {"number": codes, "float": codes * 1.0, "text": text, "file": codes}[fitted_as]
    rows = pd.DataFrame({name: stored.repeat(2), "y": [0, 2, 8, 10, 2, 4]})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    model = fit(tmp_path / "rows.csv" if fitted_as == "file" else rows)
    assert fitted_as == "text" or f"Took {name!r} for a category" in model.notes_[0]
    for values in codes, codes * 1.0, text:
        (new := pd.DataFrame({name: values})).to_csv(tmp_path / "new.csv", index=False)
        new.to_parquet(tmp_path / "new.parquet")
        for X in new, tmp_path / "new.csv", tmp_path / "new.parquet":
            assert_allclose(model.predict(X), [1, 9, 3])


def test_a_postcode_is_left_out_where_it_cannot_be_a_category():
    rows = table(zip=10_000 + 500 * (SERIAL % 7))
    with left_out("zip"):
        assert lk.KMeans(2).fit(rows).cluster_centers_.shape == (2, 2)
    with left_out("zip"):
        assert fit(table(zip=10_000 + SERIAL)).term_names_ == ["x"]
