"""The command's grammar and help. Nothing here loads a numerical library."""

from argparse import Action, ArgumentParser, RawDescriptionHelpFormatter
from typing import Any

import likelier as lk
from likelier.cli.choices import CLUSTERINGS, PREDICTORS
from likelier.cli.read_options import add_reading_options

_DATA = "a CSV, Excel or Parquet file, a folder or quoted glob of them, or - for standard input"
_MANY: dict[str, Any] = {"action": "append", "default": []}


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_rest: Any, **_more: Any) -> None:
        print(f"likelier {lk.__version__}")
        parser.exit()


def _examples(*lines: str) -> dict[str, Any]:
    epilog = "examples:\n" + "\n".join(f"  likelier {line}" for line in lines)
    return {"epilog": epilog, "formatter_class": RawDescriptionHelpFormatter}


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "likelier",
        description="From a table, to probabilities, to the decision that costs least.",
        **_examples(
            "fit loans.csv --target Status --costs costs.toml -o loans.lk --report loans.html",
            "predict loans.lk applicants.csv -o decisions.csv",
            "check loans.lk next_month.csv",
            "cluster customers.csv --report segments.html",
        ),
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    parser.set_defaults(threads=None, memory=None)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, module: str, purpose: str, *examples: str) -> ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose, **_examples(*examples))
        added.set_defaults(run=(module, name))
        return added

    fit = command(
        "fit",
        "fitting",
        "fit a regression or a classifier",
        "fit houses.csv --target price -o houses.lk",
        "fit claims.csv --formula 'claims ~ region + bs(age, df=5)' --exposure years",
        "fit loans.csv --target Status --set 'prior=LaplacePrior(0.1)' --costs costs.toml",
    )
    fit.add_argument("data", metavar="DATA", help=_DATA)
    fit.add_argument("--target", metavar="COLUMN", help="what to predict")
    fit.add_argument("--formula", metavar="F", help="the target and the terms, as in 'y ~ a + b:c'")
    _add_outcome_options(fit)
    fit.add_argument(
        "--costs", metavar="TOML", help="the costs of actions; the model becomes a policy"
    )
    _add_fitting_options(fit, PREDICTORS, "auto, which is the first for text or two values")

    cluster = command(
        "cluster",
        "fitting",
        "find segments",
        "cluster penguins.csv --ignore species --report segments.html",
        "cluster points.csv --model kmeans --k 2-12 -o points.lk",
    )
    cluster.add_argument("data", metavar="DATA", help=_DATA)
    cluster.add_argument(
        "--k", default="auto", help="how many: auto, a count, or a range such as 2-8"
    )
    _add_fitting_options(cluster, CLUSTERINGS, "auto")

    predict = command(
        "predict",
        "predicting",
        "add predictions, and any actions, to a table",
        "predict houses.lk listings.csv --interval 0.8",
        "predict loans.lk applicants.csv --costs costs.toml -o decisions.parquet",
    )
    predict.add_argument("model", metavar="MODEL", help="a model file")
    predict.add_argument("data", metavar="DATA", help=_DATA)
    predict.add_argument(
        "--interval", type=float, metavar="P", help="for lower and upper (default: 0.9)"
    )
    predict.add_argument(
        "--costs", metavar="TOML", help="decide by these costs, in place of any saved"
    )
    predict.add_argument(
        "--exposure", metavar="C", help="a column or number, in place of the fit's"
    )
    predict.add_argument("--explain", action="store_true", help="add the reasons for each row")
    predict.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help=".csv, .tsv, .xlsx or .parquet (default: standard output)",
    )
    _add_table_options(predict)

    check = command(
        "check",
        "checking",
        "test new rows against a saved model; the exit status is 1 if they look broken",
        "check loans.lk applicants.csv",
        "check loans.lk last_quarter.csv --target Status --json",
    )
    check.add_argument("model", metavar="MODEL", help="a model file")
    check.add_argument("data", metavar="DATA", help=_DATA)
    check.add_argument("--target", metavar="COLUMN", help="the outcomes (default: as at the fit)")
    check.add_argument(
        "--costs", metavar="TOML", help="judge by these costs, in place of any saved"
    )
    check.add_argument("--json", action="store_true", help="print JSON")
    _add_table_options(check)

    compare = command(
        "compare",
        "comparing",
        "try several models on the same held-out rows",
        "compare loans.csv --target Status --model logistic --model naive-bayes --costs costs.toml",
        "compare houses.csv --formula 'price ~ area' --formula 'price ~ s(area)'",
    )
    compare.add_argument("data", metavar="DATA", help=_DATA)
    compare.add_argument(
        "files", metavar="MODEL", nargs="*", help="a model file, whose settings are fitted afresh"
    )
    compare.add_argument("--target", metavar="COLUMN", help="what to predict")
    compare.add_argument(
        "--model", metavar="NAME", help=f"{', '.join(PREDICTORS)} (repeatable)", **_MANY
    )
    compare.add_argument("--formula", metavar="F", help="a formula to try (repeatable)", **_MANY)
    _add_outcome_options(compare)
    compare.add_argument("--costs", metavar="TOML", help="judge by the cost of the decisions")
    compare.add_argument(
        "--metric", metavar="NAME", help="log, brier or error; squared, absolute, poisson or gamma"
    )
    compare.add_argument(
        "--cv", metavar="N", default="5", help="a count of folds, or their column (default: 5)"
    )
    compare.add_argument("--groups", metavar="C", help="a column whose groups stay in one fold")
    _add_column_options(compare)
    compare.add_argument("--json", action="store_true", help="print JSON")
    _add_table_options(compare)

    show = command("show", "fitting", "describe a saved model", "show loans.lk --json")
    show.add_argument("model", metavar="MODEL", help="a model file")
    show.add_argument("--json", action="store_true", help="print JSON")
    return parser


def _add_outcome_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--family", metavar="F", help="a GLM's family, such as poisson or 'Tweedie(1.5)'"
    )
    parser.add_argument("--link", metavar="NAME", help="a GLM's link, such as log or probit")
    parser.add_argument(
        "--exposure", metavar="C", help="the column that multiplies each mean count"
    )
    parser.add_argument("--offset", metavar="C", help="the column that adds to each score")
    parser.add_argument(
        "--trials", metavar="C", help="the column of trials, if the target counts successes"
    )


def _add_column_options(parser: ArgumentParser) -> None:
    parser.add_argument("--weight", metavar="C", help="the column that counts each row's repeats")
    parser.add_argument("--ignore", metavar="C", help="a column to leave out (repeatable)", **_MANY)
    parser.add_argument(
        "--categorical", metavar="C", help="a column of numeric codes (repeatable)", **_MANY
    )


def _add_fitting_options(parser: ArgumentParser, models: dict[str, str], default: str) -> None:
    parser.add_argument("--model", metavar="NAME", help=f"{', '.join(models)} (default: {default})")
    parser.add_argument(
        "--set", metavar="NAME=VALUE", help="a parameter of the model (repeatable)", **_MANY
    )
    _add_column_options(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="save the model here")
    parser.add_argument("--report", metavar="HTML", help="write a one-page report here")
    parser.add_argument("--json", action="store_true", help="print JSON")
    _add_table_options(parser)


def _add_table_options(parser: ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, metavar="N", help="default: the cores allowed")
    parser.add_argument(
        "--memory", metavar="SIZE", help="a file's rows stream past this, such as 2GB"
    )
    add_reading_options(parser)
