"""Scores the automatic models on real tables, beside boosted trees and our linear models.

`python benchmarks/quality.py [WORD]` takes the tables whose name, or group, has that word. CatBoost
needs about a quarter of an hour, so its scores are kept in build/ for later runs.
"""

import json
import sys
import time
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from real_tables import FURTHER, MAIN, SET_ASIDE, load, splits
from threadpoolctl import threadpool_limits
from trees import catboost_answers, lightgbm_answers

import likelier as lk

GROUPS = {"main": MAIN, "further": FURTHER, "set aside": SET_ASIDE}
MISS_COST = 5
"""A false alarm costs 1."""


def answers_of(classifier, regressor):
    def answers(X, y, new, has_classes):
        with lk.config(threads=1), warnings.catch_warnings(action="ignore"):
            model = (classifier if has_classes else regressor)().fit(X, y)
            outcome = model.predict_dist(new)
        return (
            (model.classes_, outcome.probs)
            if has_classes
            else (outcome.mean(), *outcome.interval(0.9))
        )

    return answers


MODELS = {
    "auto": answers_of(lk.AutoClassifier, lk.AutoRegressor),
    "linear": answers_of(lk.LogisticRegression, lk.LinearRegression),
    "LightGBM": lightgbm_answers,
    "CatBoost": catboost_answers,
}


def class_scores(y, answers):
    count = y.max() + 1
    probs = np.vstack([found @ np.eye(count)[classes] for classes, found in answers])
    scores = {"log loss": -np.log(np.maximum(probs[np.arange(len(y)), y], 1e-15)).mean()}
    if count == 2:
        alarmed = MISS_COST * probs[:, 1] > probs[:, 0]
        scores["cost"] = np.mean(alarmed * (1 - y) + MISS_COST * ~alarmed * y)
    return scores


def amount_scores(y, answers):
    mean, *ends = np.hstack(answers)
    scores = {"RMSE": np.sqrt(np.mean((y - mean) ** 2))}
    if ends:
        missed_by = np.abs(y - np.clip(y, *ends))
        by_prediction = (missed_by == 0)[np.argsort(mean, kind="stable")]
        scores["interval score"] = np.mean(ends[1] - ends[0] + 20 * missed_by)
        scores["coverage"] = by_prediction.mean()
        scores["worst fifth"] = min(map(np.mean, np.array_split(by_prediction, 5)))
    return scores


def held_out(table, model):
    X, y = load(table)
    folds, start = splits(len(y)), time.process_time()
    answers = [MODELS[model](X.iloc[a], y[a], X.iloc[b], table.has_classes) for a, b in folds]
    seconds, tested = time.process_time() - start, y[np.concatenate([b for _, b in folds])]
    return {"seconds": seconds} | (class_scores if table.has_classes else amount_scores)(
        tested, answers
    )


def catboost_scores(name, table):
    path = Path("build", f"catboost-{version('catboost')}", f"{name}.json")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(held_out(table, "CatBoost")))
    return json.loads(path.read_text())


def table_scores(name, table):
    """Models × scores"""
    found = {model: held_out(table, model) for model in MODELS if model != "CatBoost"}
    print(f"Scored {name}.", file=sys.stderr)
    return pd.DataFrame(found | {"CatBoost": catboost_scores(name, table)}).T


def ratios(scores, measure):
    """Tables × models: each one's score over the better tree's."""
    own = pd.DataFrame({name: each[measure] for name, each in scores.items() if measure in each}).T
    return own.div(own[["LightGBM", "CatBoost"]].min(axis=1), axis=0) if len(own) else own


def markdown(head, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def overview(scores):
    rows = []
    for measure in "log loss", "cost", "RMSE", "interval score":
        if len(own := ratios(scores, measure)):
            means, worst = np.exp(np.log(own).mean()), own.max()
            cells = [f"{means[m]:.3f} ({worst[m]:.2f})" if means[m] > 0 else "" for m in MODELS]
            rows.append(
                [f"{measure[0].upper()}{measure[1:]}, {len(own)} tables (worst table)", *cells]
            )
    if amounts := [each for each in scores.values() if "coverage" in each]:
        covered, fifths = (
            pd.DataFrame([each[k] for each in amounts]) for k in ("coverage", "worst fifth")
        )
        figures = {m: (covered[m].mean(), covered[m].min(), fifths[m].mean()) for m in MODELS}
        cells = [
            "; ".join(f"{100 * f:.0f}" for f in own) + " %" if own[0] > 0 else ""
            for own in figures.values()
        ]
        rows.append(["Coverage: mean; least table; worst fifth", *cells])
    seconds = sum(each["seconds"] for each in scores.values())
    rows.append(["CPU seconds", *(f"{seconds[m]:.0f}" for m in MODELS)])
    return markdown(["", *MODELS], rows)


def by_table(scores):
    rows = []
    for name, own in scores.items():
        measure, second = ("log loss", "cost") if "log loss" in own else ("RMSE", "interval score")
        cells = [
            f"{ratios({name: own}, m).at[name, 'auto']:.2f}" if m in own else ""
            for m in (measure, second)
        ]
        covered = f"{100 * own.at['auto', 'coverage']:.0f} %" if "coverage" in own else ""
        linear = own.at["auto", measure] / own.at["linear", measure]
        times = " / ".join(f"{own.at[m, 'seconds']:.1f}" for m in ("auto", "LightGBM"))
        rows.append([name, *cells, covered, f"{linear:.2f}", times])
    head = ["Table", "Log loss or RMSE", "Cost or interval score", "Coverage", "Against linear"]
    return markdown([*head, "Seconds: ours / LightGBM"], rows)


def main(word=""):
    for warm in "oj", "boston":
        for model in "auto", "linear":
            held_out(MAIN[warm], model)
    for group, tables in GROUPS.items():
        scores = {n: table_scores(n, t) for n, t in tables.items() if word in n or word in group}
        if scores:
            print(f"\n### Tables: {group}\n\n{overview(scores)}\n\n{by_table(scores)}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
