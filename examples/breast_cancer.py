"""From a table of biopsies' measurements to the cheapest action for each patient.

The costs in breast_cancer_costs.toml are illustrative, and no clinical advice.
"""

import tomllib
from pathlib import Path

import likelier as lk

here = Path(__file__).parent
table = lk.read(here / "breast_cancer.csv")
costs = tomllib.loads((here / "breast_cancer_costs.toml").read_text())

print("The first run compiles its kernels, which takes a few seconds.\n", flush=True)
policy = lk.Policy(lk.AutoClassifier(), **costs).fit(table, "diagnosis")
print(policy.model_.summary(), policy.summary(), sep="\n\n", end="\n\n")

# The report cross-validates the policy, and hands back the costs that it found.
Path("build").mkdir(exist_ok=True)
held_out = lk.report(policy, table, "build/breast_cancer.html")
print(held_out, end="\n\n")
print(
    f"Held out, with these illustrative costs, the policy costs {held_out.cost:.2f} a patient. "
    f"Taking the likeliest class costs {held_out.baselines['likeliest class']:.2f}."
)
print("The report is in build/breast_cancer.html.")
