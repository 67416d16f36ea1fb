"""Damaged input for each parser, from which only our own errors may come out.

`python tests/fuzz.py SECONDS` tries each for that long, under caps on memory and time, and with
numba checking bounds. test_fuzz.py tries the first few seeds. A find becomes a test of its own.

Most damage is rightly refused. So each target also has a gentle form, which only swaps like for
like, and whose answer can be checked.
"""

import io
import json
import os
import re
import sys
import tempfile
import time
import tomllib
import traceback
import warnings
from functools import cache
from pathlib import Path
from random import Random

if __name__ == "__main__":
    CACHE = tempfile.TemporaryDirectory()
    os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": CACHE.name}

import numpy as np
import pandas as pd
from entries import Entry, make_table
from estimators import ESTIMATORS
from sklearn.exceptions import ConvergenceWarning
from test_awkward_tables import awkward, check
from test_budget import check_against_the_bound, problem
from test_files import CLEAN
from test_model_files import rewrite
from test_released_files import ENTRIES, table_for

import likelier as lk
from likelier.cli.costs import policy_over, read_costs
from likelier.kernels import small
from likelier.kernels.grouped import copy_rows

TABLE = make_table(60)
DATED = TABLE.assign(
    day=pd.date_range("2023-12-20", periods=len(TABLE), freq="55h"), h=np.arange(len(TABLE)) % 9
)
MOST_BYTES, MOST_SECONDS = 6 * 2**30, 60
OUT_OF_BOUNDS = "index is out of bounds"

ARITHMETIC = [
    *"abg~+-*:/^|.,()[]{}`'\"0123 %=<>\\\n#@;_é\0",
    *["real", "amount", "binary", "**", "I(", "C(", "poly(", "bs(", "log(", "scale(", "center("],
    *["df=", "knots=[", "degree=", "raw=True", "Treatment(", "np.", "max(", "None", "%in%"],
    *["lower_bound=", "include_intercept=", "-1", "lambda", "'north'", "1.5", "9" * 30, "1e999"],
    *["inf", "where(", "=="],
]
FORMULAS = [
    "real ~ a*g + bs(b, df=4, degree=2, knots=[0,1], lower_bound=-9)",
    "real ~ poly(a, 2, raw=True):C(g, Treatment('north')) - 1",
    "log(amount) ~ (a+b+g)**2 + scale(a, center=True) + {a>0}",
    "real ~ . - b",
]
CURVES_AND_GROUPS = [
    "~ s(a, k=6) + s(b, by=c, k=5)",
    "~ g + s(a, by=g, k=5) + s(log(amount), k=4)",
    "~ te(a, b, k=[4, 5]) + (1 | h)",
    "~ a + (1 + a | h) + (0 + b || g)",
    "~ b + (1 | g/h)",
    "~ weekday(day) + s(hour(day), cyclic=[0, 24], k=5) + (1 | month(day))",
    "~ s(day, k=4) + yearday(day):c",
]
TERM_TOKENS = [
    *"abcgh+-*:/|,()[]=01249 ",
    *["s(", "te(", "s(a)", "(1 | h)", "||", "k=", "k=3", "by=", "by=h", "cyclic=", "[0, 1]", "day"],
    *["weekday(", "month(", "hour(", "yearday(", "C(", "poly(", "log(", "I(a > 0)", "binary"],
    *[
        "-1",
        "1.5",
        "1e-300",
        "1e999",
        "9" * 30,
        "None",
        "True",
        "'g'",
        "weekday",
        "month",
        "s",
        "te",
    ],
]
COSTS = [
    '[loss]\ngo = { yes = 0, no = "10 * amount" }\nask = 2\n'
    "[base_rate]\nno = 0.3\nyes = 0.7\n[capacity]\nask = 0.1\n",
    '[loss]\ngo = { yes = 0, no = "10 * amount" }\nask = "2 + inf * (g == \'north\')"\n'
    '[spend]\nask = "3 + amount"\n[budget]\ntotal = 20\n',
    '[loss]\nunder = 3\nover = "1"\n',
]
TOML = [
    *'[]{}=,."\n 019-',
    *["true", "nan", "inf", "yes", "no", "go", "loss", "capacity", "1979-05-27", "[1]", "{}"],
    *['"a"', "1e400", "9" * 400, '""', "[[loss]]", "spend", "budget", "total"],
]
CELLS = [
    *",;\t|\"'\n\r .-+%$€()/:\0\ufeff",
    *["\r\n", '""', "NA", "inf", "1e999", "1,234", "01/02/2024", "99/99/99", "Total", "true"],
    *["9" * 400, "12 kg", "0" * 30, "2024-13-45T25:61", "\n" * 300, "," * 300, "x" * 200_000],
]
VALUES = [None, True, -1, 0, 1, 2**63, 1.5, "", "a", [], [0], {"float": "nan"}, {"tuple": []}]
ALIKE = [["a", "b", "c"], ["+", "-"], [">", "<"], ["max", "min"], [*"123"], [" ", "  "]]


def mutated(rng, text, tokens, gentle, most=3):
    if gentle:
        # A date stays whole, as its dashes are not signs.
        parts = re.findall(r"\d+-\d+-\d+|\w+|\W", text)
        swaps = [(at, kind) for at, part in enumerate(parts) for kind in ALIKE if part in kind]
        for at, kind in rng.sample(swaps, min(most, len(swaps))):
            parts[at] = rng.choice(kind)
        return "".join(parts)
    parts = re.findall(r"\w+|\W", text)
    for _ in range(rng.randint(1, most)):
        at = rng.randrange(len(parts) + 1)
        parts[at : at + rng.randint(0, 2)] = rng.choices(tokens, k=rng.randint(0, 2))
    return "".join(parts)


def damaged(rng, data):
    data = bytearray(data[: rng.randrange(len(data))] if rng.random() < 0.1 else data)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data) + 1)
        data[at : at + 1] = rng.randbytes(rng.choice([0, 1, 1, 1, 2]))
    return bytes(data)


@cache
def fitted(target):
    model = lk.LogisticRegression if target == "binary" else lk.LinearRegression
    return model(formula=f"{target} ~ a").fit(TABLE)


def formula(rng, _path, gentle):
    text = mutated(rng, rng.choice(FORMULAS), ARITHMETIC, gentle)
    model = lk.LinearRegression(formula=text).fit(TABLE)
    assert np.isfinite(predicted := model.predict(TABLE)).all() and repr(model.summary())
    if gentle and text.startswith("real"):
        # Whatever the terms, least squares leaves residuals that are orthogonal to the fit.
        assert predicted.any() and np.isclose(predicted @ predicted, predicted @ TABLE.real)


def curves_and_groups(rng, path, gentle):
    text = mutated(rng, rng.choice(CURVES_AND_GROUPS), TERM_TOKENS, gentle, 2)
    family, y = rng.choice([("gaussian", "real"), ("poisson", "count")])
    model = lk.GLM(family, formula=y + text).fit(DATED)
    assert np.isfinite(predicted := model.predict(DATED)).all() and repr(model.summary())
    assert np.less_equal(*model.predict_dist(DATED).interval(0.9)).all()
    lk.save(model, path)
    assert np.array_equal(lk.load(path).predict(DATED), predicted)
    if gentle and "-" not in text and (family == "gaussian" or "|" not in text):
        # No prior touches the intercept, so the residuals sum to zero. Laplace's approximation
        # moves it in a Poisson model with random effects.
        assert np.isclose(predicted.mean(), DATED[y].mean(), atol=1e-4)


def cost(rng, _path, gentle):
    text = mutated(rng, "0.6 * max(amount, 2) - (a > 0) ** 2 / `b`", ARITHMETIC, gentle)
    policy = lk.Policy(fitted("binary"), {"go": text, "stop": 1}, prefit=True)
    assert ((risk := np.asarray(policy.risk(TABLE))) > -np.inf).all()
    if gentle:
        names = {**TABLE, "max": np.maximum, "min": np.minimum}
        assert np.allclose(risk[:, 0], eval(text.replace("`", ""), names))


def costs_file(rng, path, gentle):
    path.write_text(text := mutated(rng, rng.choice(COSTS), TOML, gentle))
    model = fitted("real" if "under" in text else "binary")
    policy = policy_over(model, read_costs(str(path)), prefit=True)
    assert len(chosen := policy.predict(TABLE)) == len(TABLE)
    if gentle and "under" in text:
        costs = tomllib.loads(text)["loss"]
        share = costs["under"] / (costs["under"] + int(costs["over"]))
        assert np.allclose(model.predict_dist(TABLE).cdf(chosen), share)
    elif gentle:
        assert set(chosen) <= {"go", "ask"} and 0 < np.mean(chosen == "ask") <= 0.3
    assert repr(policy.summary()) and repr(report := policy.evaluate(TABLE))
    assert report.budget is None or report.spent <= report.budget * (1 + 1e-12)


def budget(rng, _path, _gentle):
    """Ties, capacities and ruled-out actions, against SciPy's linear programme."""
    check_against_the_bound(*problem(rng.randrange(2**32), rng.choice([1, 2, 5, 40, 300])))


def table_file(rng, path, gentle):
    rows, marks = CLEAN[: rng.choice([1, 2, 5, 60])], rng.choice([",.", ";,", "\t."])
    text = mutated(rng, rows.to_csv(index=False, sep=marks[0], decimal=marks[1]), CELLS, gentle, 8)
    data = text.encode(rng.choice(["utf-8", "utf-8", "utf-16", "cp1252"]), "replace")
    if gentle:
        path.write_bytes(data)
        theirs = pd.read_csv(io.StringIO(text), sep=marks[0], decimal=marks[1])
        ours, numbers = lk.read(path).to_pandas(), ["price", "rooms"]
        assert np.allclose(ours[numbers], theirs[numbers], equal_nan=True)
        assert list(ours) == list(theirs) and len(ours) == len(rows)
        return
    if rng.random() < 0.2:
        rng.choice([rows.to_parquet, rows.to_excel])(stream := io.BytesIO())
        data = damaged(rng, stream.getvalue())
    path.write_bytes(damaged(rng, data) if data and rng.random() < 0.2 else data)
    table = lk.read(path)
    assert len(table.to_pandas()) == table.n_rows or not table.names


@cache
def saved(number, folder):
    """Rows, a model's file, and its predictions. Another process may have left them there."""
    entry, file, answers = ENTRIES[number], folder / f"{number}.lk", folder / f"{number}.npy"
    X, y = entry.data(120)
    rows = table_for(entry, X)
    if not file.exists():
        with warnings.catch_warnings(action="ignore"):
            lk.save(model := entry.fit(X, y), file)
            np.save(answers, np.asarray(model.predict(rows)).tolist())
    return rows, file.read_bytes(), np.load(answers)


def places(node):
    """Each list or object in a document, with each of its keys."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def model_file(rng, path, gentle):
    X, data, predicted = saved(rng.randrange(len(ENTRIES)), path.parent)

    def forge(header, members):
        if rng.random() < 0.5:
            (holder, key), (other, other_key) = rng.sample(list(places(header["model"])), 2)
            if rng.random() < 0.5:
                holder[key] = rng.choice(VALUES)
            else:
                # Copies, as one place may lie within the other.
                values = json.loads(json.dumps([other[other_key], holder[key]]))
                holder[key], other[other_key] = values
            return
        array = np.load(io.BytesIO(members[name := f"{rng.randrange(header['arrays'])}.npy"]))
        changes = array[1:], array[..., 1:], array[:0], array[None], array.repeat(2, 0), array * 9
        np.save(stream := io.BytesIO(), rng.choice(changes))
        members[name] = stream.getvalue()

    path.write_bytes(data)
    if gentle:
        rewrite(path, lambda *_: None)
        ours = lk.load(path).predict(X)
        assert np.allclose(ours, predicted) if ours.dtype.kind == "f" else all(ours == predicted)
        return
    rewrite(path, forge) if rng.random() < 0.8 else path.write_bytes(damaged(rng, data))
    model = lk.load(path)
    # A forgery may predict nonsense, or fail to; but no kernel may leave its arrays.
    for method in "predict", "predict_proba", "predict_dist", "explain", "drift":
        try:
            with warnings.catch_warnings(action="ignore"):
                getattr(model, method)(X)
        except Exception as error:
            assert str(error) != OUT_OF_BOUNDS


def awkward_table(rng, _path, _gentle):
    check(rng.choice(ESTIMATORS), rng.randrange(2**32))


def awkward_terms(rng, _path, _gentle):
    """A smooth or a random effect of columns that may be constant, empty, huge or text."""
    model, target = rng.choice(
        [
            (lk.LinearRegression(), "real"),
            (lk.GLM("poisson"), "count"),
            (lk.LogisticRegression(), "binary"),
        ]
    )
    entry, seed = Entry("terms", model, target), rng.randrange(2**32)
    x, z = rng.choices(list(awkward(entry, seed)[0]), k=2)
    terms = f"s({x})", f"s({x}, by={z})", f"te({x}, {z})", f"(1 | {x})", f"{z} + ({z} | {x})"
    model.set_params(formula=f"~ {rng.choice(terms)}")
    check(entry, seed)


TARGETS = [
    formula,
    curves_and_groups,
    awkward_terms,
    cost,
    costs_file,
    budget,
    table_file,
    model_file,
    awkward_table,
]


def attempt(target, seed, path, gentle=False):
    """Whether the case got an answer, and not a refusal."""
    with warnings.catch_warnings(action="error"):
        for category in lk.DataWarning, ConvergenceWarning:
            warnings.simplefilter("ignore", category)
        try:
            target(Random(seed), path, gentle)
        except lk.DataError as error:
            assert target is not awkward_table or str(error).endswith((".", "?"))
            return False
    return True


def require_bounds_checks():
    # The tables here are small enough for NumPy, and it is the kernels that must stay in bounds.
    small.SMALL_CELLS = 0
    try:
        copy_rows(np.zeros((2, 1))[:1], np.array([1]), np.zeros((1, 1)))
    except IndexError as error:
        assert str(error) == OUT_OF_BOUNDS
    else:
        raise AssertionError("Kernels are not checking their bounds.")


def main(seconds, *names):
    import faulthandler

    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    faulthandler.enable()
    require_bounds_checks()
    finds = {}
    for target in (each for each in TARGETS if not names or each.__name__ in names):
        first = seed = time.time_ns() // 1000
        end, answers = time.monotonic() + float(seconds), 0
        while time.monotonic() < end:
            faulthandler.dump_traceback_later(MOST_SECONDS, exit=True)
            try:
                answers += attempt(target, seed, Path(CACHE.name, "case"), gentle=seed % 10 == 0)
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                last = [f for f in frames if "site-packages" not in f.filename][-1]
                if finds.setdefault((last.filename, last.lineno), seed) == seed:
                    print(
                        f"  seed {seed}, {Path(last.filename).name}:{last.lineno}: {error!r:.200}"
                    )
            seed += 1
        print(f"{target.__name__}: {seed - first:,} cases, {answers:,} answered", flush=True)
    return len(finds)


if __name__ == "__main__":
    sys.exit(min(main(*sys.argv[1:]), 1))
