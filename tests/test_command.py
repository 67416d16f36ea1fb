import io
import json
import re
import shutil
import signal
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from entries import make_table
from numpy.testing import assert_allclose, assert_array_equal
from test_awkward_files import odd_types

import likelier as lk
from likelier.cli.choices import CLUSTERINGS, PREDICTORS
from likelier.cli.main import main

EXAMPLES = Path(__file__).parent.parent / "examples"
TABLE = make_table(400)
COSTS = """
[loss]
go = { yes = 0, no = "10 * amount" }
check = 2
stop = { yes = 6, no = 0 }
[base_rate]
no = 0.3
yes = 0.7
[capacity]
check = 0.1
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("table.csv", index=False)
    Path("costs.toml").write_text(COSTS)

    def command(line, *more, status=0):
        assert main([*line.split(), *more]) == status, capfd.readouterr().err
        return capfd.readouterr()

    return command


def printed(result):
    return pd.read_csv(io.StringIO(result.out))


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("--target binary", "AutoClassifier"),
        ("--target classes --model auto", "AutoRegressor"),
        ("--target count --exposure amount", "AutoRegressor"),
        ("--formula binary~a", "LogisticRegression"),
        ("--target real --offset a", "LinearRegression"),
        ("--formula count~a --exposure amount", "GLM"),
        ("--formula amount~a --family Tweedie(1.5)", "GLM"),
    ],
)
def test_fit_picks_a_model_and_says_which(run, options, model):
    result = run(f"fit table.csv {options} --json -o model.lk")
    assert json.loads(result.out)["model"] == model and f"Fitting {model}" in result.err
    assert json.loads(run("show model.lk --json").out) == json.loads(result.out)


def test_predict_adds_an_interval_to_the_inputs_columns(run):
    run("fit table.csv --formula count~a+g --family poisson --exposure amount -o model.lk")
    found = printed(run("predict model.lk table.csv --interval 0.5"))
    model = lk.GLM("poisson", formula="count ~ a + g").fit(TABLE, exposure="amount")
    pd.testing.assert_frame_equal(found.iloc[:, :-3], TABLE)
    expected = [model.predict(TABLE), *model.predict_dist(TABLE).interval(0.5)]
    assert_allclose(found[["prediction", "lower", "upper"]].T, expected)


@pytest.mark.parametrize("memory", ["1GB", "100kB"])
def test_costs_drive_a_policy_whose_capacity_spans_the_file(run, memory):
    assert (
        "training rows"
        in run("fit table.csv --formula binary~a+b --costs costs.toml -o policy.lk").out
    )
    (new := make_table(70_000, seed=1)).to_csv("new.csv", index=False)
    run(f"predict policy.lk new.csv --memory {memory} -o out.parquet")
    found, policy = pd.read_parquet("out.parquet"), lk.load("policy.lk")
    assert list(found.columns[-5:]) == ["prediction", "p_no", "p_yes", "action", "expected_cost"]
    assert (found.action == "check").sum() == 7000
    assert_array_equal(found.action, policy.predict(new))
    assert_allclose(found[["a", "p_yes"]], np.c_[new.a, policy.predict_proba(new)[:, 1]])


def test_costs_may_come_at_predict(run):
    run("fit table.csv --formula real~a -o line.lk")
    Path("order.toml").write_text("[loss]\nunder = 19\nover = 1\n")
    found = printed(run("predict line.lk table.csv --costs order.toml"))
    assert_allclose(found.action, found.upper)


@pytest.mark.parametrize("name", [*PREDICTORS, *CLUSTERINGS])
def test_every_model_is_reachable(run, name, plain_margins):
    amounts = name in ("auto-regressor", "linear", "glm", "regression-mixture")
    target = "real" if amounts else "binary"
    TABLE[["a", "b", "c", target]].to_csv("small.csv", index=False)
    verb = (
        f"fit small.csv --target {target}"
        if name in PREDICTORS
        else f"cluster small.csv --k 3 --ignore {target}"
    )
    # The table holds no mixture of lines, so every start would crawl.
    quick = "--set n_init=1" if name == "regression-mixture" else ""
    run(f"{verb} --model {name} {quick} -o model.lk --report report.html")
    found, expected = printed(run("predict model.lk small.csv")), lk.load("model.lk").predict(TABLE)
    (assert_allclose if amounts else assert_array_equal)(found.prediction, expected)
    assert "held-out rows" in Path("report.html").read_text(encoding="utf-8")


def test_cluster_picks_a_mixture_for_a_mixed_table(run):
    shutil.copy(EXAMPLES / "penguins.csv", ".")
    assert (
        json.loads(run("cluster penguins.csv --k 2-3 --ignore year --json").out)["model"]
        == "AutoMixture"
    )


def test_parameters_can_be_set(run):
    settings = "--set prior=LaplacePrior(0.01) --set fit-intercept=false"
    run(f"fit table.csv --target a --model linear {settings} -o m.lk")
    assert (
        lk.load("m.lk").get_params().items()
        >= {"prior": lk.LaplacePrior(0.01), "fit_intercept": False}.items()
    )


def test_text_stays_text_in_csv(run):
    notes = ["=1+1", "@x", "-2+3", "-5", 'say "a,b"\nthen', "01234"]
    pd.DataFrame({"a": range(6), "=note": notes, "prediction": 0}).to_csv("new.csv", index=False)
    run("fit table.csv --formula real~a -o model.lk")
    result = run("predict model.lk new.csv")
    assert printed(result)["'=note"].tolist() == ["'=1+1", "'@x", "'-2+3", *notes[3:]]
    assert "prediction_new" in printed(result) and "prediction_new" in result.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv --target y", "absent.csv"),
        ("fit table.csv", "--target"),
        ("fit table.csv --target reel", "Did you mean 'real'"),
        ("fit table.csv --target real --model forest", "--model must be one of"),
        ("fit table.csv --target real --set depth=3", "no parameter 'depth'"),
        ("fit table.csv --target real --model linear --set max_iter=many", "max_iter must be"),
        ("fit table.csv --target real --family poisson", "'real' has -"),
        ("fit table.csv --target binary --model logistic --exposure amount", "takes no --exposure"),
        ("fit table.csv --target real --costs costs.toml", "`under` and `over`"),
        ("fit table.csv --target binary --costs table.csv", "must be TOML"),
        ("fit table.csv --target real -o ./table.csv", "would replace 'table.csv'"),
        ("fit *.csv --target real --report table.csv", "would replace"),
        ("fit table.csv --target real -o absent/model.lk", "folder that exists"),
        ("fit table.csv --target real -o calls.xlsx", "End the name in .lk"),
        ("fit table.csv --target real --report fit.pdf", "End the name in .html"),
        ("predict model.lk table.csv -o calls.json", ".csv, .tsv, .xlsx or .parquet"),
        ("predict model.lk table.csv -o calls.xls", ".csv, .tsv, .xlsx or .parquet"),
        ("predict model.lk table.csv -o calls.parquet.gz", ".csv, .tsv, .xlsx or .parquet"),
        ("cluster table.csv --k few", "--k must be"),
        ("show table.csv", "not a likelier model file"),
        ("predict absent.lk table.csv", "No such file"),
    ],
)
def test_bad_input_exits_2_with_one_message(run, line, message):
    before = Path("table.csv").read_bytes()
    result = run(line, status=2)
    assert result.out == "" and result.err.count("error:") == 1 and message in result.err
    assert Path("table.csv").read_bytes() == before


def test_a_failed_predict_leaves_the_old_output(run):
    run("fit table.csv --formula real~log(amount) -o model.lk")
    make_table(70_000).assign(amount=np.arange(69_999, -1, -1)).to_csv("new.csv", index=False)
    Path("out.csv").write_text("old")
    assert "70,001" in run("predict model.lk new.csv -o out.csv", status=2).err
    assert Path("out.csv").read_text() == "old" and not list(Path().glob(".*"))


def read_back(name):
    if name.endswith("parquet"):
        return lk.read(name).to_pandas()
    if name.endswith("xlsx"):
        return pd.read_excel(name, dtype=object, engine="openpyxl")
    with pa.input_stream(name) as stream:
        return pd.read_csv(stream, sep="\t" if ".tsv" in name else ",", dtype=str)


@pytest.mark.parametrize(
    "suffix", ["csv", "tsv", "csv.gz", "tsv.bz2", "csv.zst", "xlsx", "parquet"]
)
def test_each_suffix_gets_its_format_and_the_inputs_cells(run, suffix):
    given = {
        "town": ["Łódź", "Gdańsk", "Poznań"],
        "id": [str(2**62 + n) for n in range(3)],
        "zip": ["01234", "00501", "98765"],
        "phone": ["+48221234567", "+48221234568", "+48221234569"],
    }
    pd.DataFrame(given | {"a": [1, 2, 3]}).to_csv("new.csv", index=False, encoding="cp1250")
    run("fit table.csv --formula real~a -o model.lk")
    run(f"predict model.lk new.csv -o out.{suffix}")
    found = read_back(f"out.{suffix}")
    assert found[list(given)].astype(str).to_dict("list") == given
    expected = np.polyval(np.polyfit(TABLE.a, TABLE.real, 1), [1, 2, 3])
    assert_allclose(found.prediction.astype(float), expected)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("used", ["period", "grade", "uuid"])
def test_parquets_odd_types_pass_through_predict(run, used, suffix):
    table, first = odd_types()
    pq.write_table(table, "odd.parquet")
    run(f"fit odd.parquet --formula y~{used} -o model.lk")
    run(f"predict model.lk odd.parquet -o out.{suffix}")
    found = read_back(f"out.{suffix}")
    assert [str(found[name][0]) for name in first] == list(map(str, first.values()))
    assert_allclose(found.prediction.astype(float), table["y"], atol=1e-9)


def test_a_workbook_keeps_text_as_text_and_types_the_rest(run):
    notes = ["=1+1", "{=A1}", "http://a.example", "<r><t>&</t></r>", "007"]
    days = ["2024-01-31", "2024-01-31 06:30", "1850-01-01", "", "2024-02-01"]
    pd.DataFrame({"a": 1.5, "=note": notes, "day": days}).to_csv("new.csv", index=False)
    run("fit table.csv --formula real~a -o model.lk")
    run("predict model.lk new.csv -o out.xlsx")
    a, note, day, *_ = openpyxl.load_workbook("out.xlsx").active.columns
    assert [(cell.value, cell.data_type) for cell in note] == [(n, "s") for n in ["=note", *notes]]
    assert a[1].value == 1.5
    dates = [datetime(2024, 1, 31), datetime(2024, 1, 31, 6, 30), "1850-01-01", None]
    assert [cell.value for cell in day[1:5]] == dates


def test_what_a_sheet_cannot_hold_is_refused(run):
    run("fit table.csv --formula real~a -o model.lk")
    pq.write_table(pa.table({"a": np.zeros(2**20)}), "tall.parquet")
    assert "1,048,575 rows" in run("predict model.lk tall.parquet -o out.xlsx", status=2).err
    Path("wordy.csv").write_text("a,note\n1," + "n" * 2**15)
    assert "'note' has 32,768" in run("predict model.lk wordy.csv -o out.xlsx", status=2).err
    assert not list(Path().glob("*out*"))


@pytest.mark.parametrize(
    ("fit", "more"),
    [
        ("real~g", ""),
        ("real~g", "--costs order.toml"),
        ("binary~g", ""),
        ("binary~g", "--costs costs.toml"),
    ],
)
def test_a_row_with_an_unseen_level_is_counted_once(run, fit, more):
    Path("order.toml").write_text("[loss]\nunder = 19\nover = 1\n")
    run(f"fit table.csv --formula {fit} -o model.lk")
    TABLE.assign(g=["new"] * 3 + list(TABLE.g[3:])).to_csv("new.csv", index=False)
    assert re.findall(r"'new' in (\d+) rows", run(f"predict model.lk new.csv {more}").err) == ["3"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/fd")
def test_an_output_that_is_an_open_log_is_appended_to(run):
    def appended(line):
        Path("log").write_bytes(b"earlier\n")
        with Path("log").open("ab") as log:
            run(f"{line} /dev/fd/{log.fileno()}")
        first, rest = Path("log").read_bytes().split(b"\n", 1)
        assert first == b"earlier"
        return rest

    Path("model.lk").write_bytes(appended("fit table.csv --formula real~a -o"))
    assert b"<html" in appended("fit table.csv --formula real~a --report")
    expected = run("predict model.lk table.csv").out.encode()
    Path("log").write_bytes(b"earlier\n")
    line = "predict model.lk table.csv -o /dev/stdout"
    with Path("log").open("ab") as log, start(line, stdout=log) as process:
        assert process.wait(60) == 0
    assert Path("log").read_bytes() == b"earlier\n" + expected


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_termination_leaves_no_part_file(name, tmp_path):
    script = f"""
import signal, tempfile, pyarrow as pa
from likelier.cli.output import write_table
tempfile.tempdir = "."
def batches():
    yield pa.record_batch({{"a": [1]}})
    signal.raise_signal(signal.SIGTERM)
write_table(batches(), {name!r})
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 143
    assert not list(tmp_path.iterdir())


def start(line, **streams):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-m", "likelier", *line.split()], **pipes | streams)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("ending", ["pipe", "interrupt"])
def test_standard_input_and_a_quiet_end(run, ending):
    run("fit table.csv --formula real~a -o model.lk")
    make_table(20_000).to_csv("new.csv", index=False)
    with Path("new.csv").open("rb") as rows, start("predict model.lk -", stdin=rows) as process:
        assert process.stdout.readline().endswith(b"prediction,lower,upper\n")
        if ending == "interrupt":
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        process.stdout.close()
        assert process.wait(60) == (141 if ending == "pipe" else 130)
        assert b"Error" not in (errors := process.stderr.read()) and b"Traceback" not in errors


def test_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"likelier {lk.__version__}\n"


def test_the_demo_beats_the_likeliest_class(tmp_path):
    command = [sys.executable, EXAMPLES / "breast_cancer.py"]
    last = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path).stdout
    policy, likeliest = map(float, re.findall(r"costs (\d+\.\d+)", last))
    assert policy < 0.6 * likeliest
