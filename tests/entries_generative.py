from entries import Entry, moments, probabilities

import likelier as lk

RANDOMISED = {"check_sample_weight_equivalence_on_dense_data": "The starts are random."}


def gaussian(structure, **options):
    model = lk.GaussianClassifier(structure)
    return Entry(f"gaussian-{structure}", model, "classes", probabilities, False, **options)


def memberships(model, X):
    return model.predict_proba(X)


def mixture(name, model, **options):
    return Entry(name, model, None, memberships, expected_failures=RANDOMISED, **options)


ENTRIES = [
    gaussian("full"),
    gaussian("tied"),
    gaussian("VEI"),
    Entry("naive-bayes", lk.NaiveBayes(), "classes", probabilities),
    mixture(
        "gaussian-mixture",
        lk.GaussianMixture(range(2, 4), n_init=4),
        categories=False,
    ),
    mixture("mixture", lk.Mixture(3, n_init=4)),
    Entry(
        "regression-mixture",
        lk.RegressionMixture(n_init=3),
        "amount",
        moments,
        tolerance=1e-6,
        expected_failures=RANDOMISED,
    ),
]
