from entries import Entry, probabilities

import likelier as lk


def gaussian(structure, **options):
    model = lk.GaussianClassifier(structure)
    return Entry(f"gaussian-{structure}", model, "classes", probabilities, False, **options)


ENTRIES = [
    gaussian("full"),
    gaussian("tied"),
    gaussian("VEI"),
    Entry("naive-bayes", lk.NaiveBayes(), "classes", probabilities),
]
