"""Files as people save them give the clean file's table, or a message that names the cause."""

import bz2
import csv
import gzip
import io
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import likelier as lk
from likelier.data.files import slabs
from likelier.data.files.sheet import Sheet

rng = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "town": rng.choice(["Zürich", "Besançon", "St Ives, Cornwall"], 60),
        "price": rng.normal(0, 3000, 60).round(2),
        "rooms": rng.integers(1, 3000, 60),
        "sold": (np.datetime64("2024-01-01") + rng.integers(300, size=60)).astype("M8[us]"),
        "zip": rng.choice(["01234", "98765", "00501"], 60),
        "lift": rng.random(60) < 0.5,
    }
)
CLEAN.loc[[3, 17], "price"] = np.nan


def saved(frame=CLEAN, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def spelled(column, write, **options):
    return saved(CLEAN.assign(**{column: CLEAN[column].map(write, na_action="ignore")}), **options)


def inserted(line, at=5):
    lines = saved().splitlines()
    return "\n".join([*lines[:at], line, *lines[at:]])


@pytest.fixture
def file(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def small_slabs(monkeypatch):
    """So that a small file has a head, and many slabs after it."""
    monkeypatch.setattr(slabs, "READ_BYTES", 256)
    monkeypatch.setattr("likelier.data.files.sheet._BYTES_A_COLUMN", 1)


def column_of(path, name="x", **options):
    return lk.read(path, **options).to_pandas()[name].tolist()


GERMAN = str.maketrans(",.", ".,")
SAME = {
    "clean": saved(),
    "semicolons": saved(sep=";"),
    "tabs": saved(sep="\t"),
    "bars": saved(sep="|"),
    "decimal commas": saved(sep=";", decimal=","),
    "quoted decimal commas": saved(decimal=","),
    "thousands commas": spelled("price", "{:,}".format),
    "thousands settled by another column": spelled("rooms", "{:,}".format),
    "thousands points": spelled("price", lambda x: f"{x:,}".translate(GERMAN), sep=";"),
    "thousands spaces": spelled("price", lambda x: f"{x:,}".replace(",", "\u00a0")),
    "currency": spelled("price", lambda x: f"${x:,}" if x > 0 else f"(${-x:,})"),
    "trailing minus": spelled("price", lambda x: f"+{x}" if x > 0 else f"{-x}-"),
    "typographic minus": spelled("price", lambda x: str(x).replace("-", "\u2212")),
    "exponents": spelled("price", "{:E}".format),
    "BOM": saved().encode("utf-8-sig"),
    "BOM and quotes": saved(quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "UTF-16": saved(sep="\t").encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + saved()).encode("utf-16-be"),
    "Windows-1252": saved().encode("cp1252"),
    "separate accents": saved().replace("ü", "u\u0308", 3),
    "CRLF": saved().replace("\n", "\r\n"),
    "CR": saved().replace("\n", "\r"),
    "doubled line ends": saved().replace("\n", "\r\r\n"),
    "title": "Sales, by town\n\n" + saved(),
    "padded title": "Sales,,,,,\nExported,2024-05-01,,,,\n,,,,,\n" + saved(),
    "sep line": "sep=;\n" + saved(sep=";"),
    "group names": "Where,,What,,Other,\n" + saved(),
    "rule under the header": inserted(",-,---,,,", at=1),
    "empty row": inserted(""),
    "row of spaces": inserted("   "),
    "row of delimiters": inserted(",,,,,") + "\n,,,,,\n\n",
    "trailing delimiters": saved().replace("\n", ",\n"),
    "trailing delimiters below the header": saved().replace("\n", ",\n").replace(",\n", "\n", 1),
    "row labels": CLEAN.to_csv(),
    "padded cells": saved(sep=";").replace(";", "  ; "),
    "NUL padding": saved().replace("Zürich", "Zürich\0\0", 2),
    "space before quotes": saved(sep="|").replace("St Ives, Cornwall", ' "St Ives, Cornwall"'),
    **{f"missing as {word}": saved(na_rep=word) for word in ("NA", "#N/A", "null", "-", " nan ")},
    **{
        f"dates as {form}": saved(date_format=form)
        for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%y", "%B %d, %Y")
    },
    "times": saved(date_format="%m/%d/%Y 12:00 AM"),
    "zones": saved(date_format="%Y-%m-%dT05:30:00+05:30"),
    "truth in capitals": saved().replace("True", "TRUE").replace("False", "false"),
    "gzip": gzip.compress(saved(sep=";").encode("cp1252")),
    "bzip2": bz2.compress(saved().encode()),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_however_saved_is_the_clean_table(form, file):
    assert_frame_equal(lk.read(file(SAME[form])).to_pandas(), CLEAN)


@pytest.mark.parametrize("form", [form for form in SAME if form not in ("Windows-1252", "gzip")])
def test_slabs_may_end_anywhere(form, file, small_slabs):
    assert_frame_equal(lk.read(file(SAME[form])).to_pandas(), CLEAN)


def test_streams_and_odd_names(file):
    file("a\n1\n", "g1.csv")
    for source in io.StringIO(saved()), io.BytesIO(SAME["gzip"]), file(saved(), "g[1].csv"):
        assert_frame_equal(lk.read(source).to_pandas(), CLEAN)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([None if cell != cell else cell for cell in row])
    book.save(path)
    return path


def test_workbook(tmp_path):
    rows = [["Sales"], [], *([None, *row] for row in (CLEAN, *CLEAN.itertuples(index=False)))]
    rows[0].insert(0, None)
    path = workbook(tmp_path / "a.xlsx", notes=[["Read me"], ["Made in May"]], data=rows)
    assert_frame_equal(lk.read(path).to_pandas(), CLEAN)
    path = workbook(tmp_path / "b.xlsx", old=[["x", "y"], [1.234, 2]], new=rows)
    with pytest.raises(lk.DataError, match=r"'old', 'new'.*sheet="):
        lk.read(path)
    assert column_of(path, sheet="old") == column_of(path, sheet=1, decimal=",") == [1.234]


def test_a_workbook_with_a_far_cell_is_refused_before_it_is_laid_out(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "x", 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(lk.DataError, match="50,000,000 cells"):
        lk.read(tmp_path / "a.xlsx")


def table_of(*cells):
    return "x,y\n" + "".join(f'"{cell}",{at % 3}\n' for at, cell in enumerate(cells))


# The file, what the message says, the option that it names, and x's first value with that option.
UNCLEAR = [
    (
        table_of("01/02/2024", "03/04/2024"),
        "'01/02/2024' in row 2.*ambiguous",
        {"date_format": "%m/%d/%Y"},
        datetime(2024, 1, 2),
    ),
    (
        table_of("01/02/2024 10:30", "03/04/2024 11:00"),
        "ambiguous",
        {"date_format": "%d/%m/%Y"},
        datetime(2024, 2, 1, 10, 30),
    ),
    (
        table_of("24-01-15", "24-02-16"),
        "ambiguous",
        {"date_format": "%y-%m-%d"},
        datetime(2024, 1, 15),
    ),
    (table_of("1,234", "17"), "'1,234' in row 2.*ambiguous", {"decimal": ","}, 1.234),
    (table_of("1,234", "17"), "ambiguous", {"decimal": "."}, 1234),
    ("x;y\n1.234;1\n17;2\n", "'1.234' in row 2.*ambiguous", {"decimal": ","}, 1234),
    (table_of(*range(30), "tbc", 4), "'tbc' in row 32", {"na_values": ["tbc"]}, 0),
    (table_of(*range(30), *["refused"] * 70), "'refused' in row 32.*70 such", {"text": ["x"]}, "0"),
    (table_of(*(f"{kg} kg" for kg in range(30))), "'0 kg' in row 2.*unit", {"text": ["x"]}, "0 kg"),
    (table_of("Yes", "no", "yes", "yes"), "'yes', 'Yes'.*letter case", {"case": "keep"}, "Yes"),
    ("x,y\n1,2\n3,5\n\nSource: us\n", "row 5 of .* has 1 field", {"skip_footer": 1}, 1),
    ("x,y\na,2\nb,5\nTotal,7\n", "row 4 of .*totals", {"skip_footer": 1}, "a"),
    ("5.1,3\n4.9,2\n", "no header", {"columns": ["x", "y"]}, 5.1),
    ("x,y\na,1\nb,2\n".encode("utf-16-le"), "not a table", {"encoding": "utf-16-le"}, "a"),
]


@pytest.mark.parametrize(("content", "cause", "option", "first"), UNCLEAR)
def test_an_unclear_file_names_the_cause_and_the_option(content, cause, option, first, file):
    (name,) = option
    with pytest.raises(lk.DataError, match=f"{cause}.*{name}=.*--{name.replace('_', '-')}"):
        lk.LinearRegression().fit(file(content), "y")
    assert column_of(file(content), **option)[0] == first


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,x,y\n1,2,3\n", "duplicate.*'x'"),
        ('x,y\n"a\nb",2\n\n33,1,500\n4,5\n', "ragged: row 4 of .* 3 fields.*'33,1,500'"),
        ('y,x\n1,a\n2,"b\n3,c\n4,d\n', "quote that is never closed"),
        (table_of("13/01/2024", "14/01/2024", "01/15/2024"), "'01/15/2024' in row 4.*other order"),
        (table_of("2024-02-27", "2024-02-28", "2024-02-30"), "'2024-02-30' in row 4"),
        (table_of("1.5", "2.5", "3,5"), "'3,5' in row 4.*one decimal mark"),
        (table_of("$1", "€2"), "one unit"),
        (table_of("5%", "0.07"), "one unit"),
        ("x,y\n", "no rows"),
        ("", "is empty"),
        ('[{"x": 1, "y": 2}]', "not a table"),
        (gzip.compress(saved().encode())[:-40], "Cannot read"),
        (b"PAR1 and no more", "Cannot read"),
        (b"PK\x03\x04 and no more", "as a workbook"),
        (",".join(f"c{j}" for j in range(100_001)) + "\n", "limit is 100,000"),
        ('x,y\n1,"' + "a\n" * 2**24 + "b" * 2**22, "row of over 32 MiB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_refused(content, message, file):
    with pytest.raises(lk.DataError, match=message):
        lk.LinearRegression().fit(file(content), "y")


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1", "2", "3+"] * 9, {}, ["1", "2", "3+"] * 9),
        (["50-", "55-"], {}, ["50-", "55-"]),
        (["DE", "NA", "FR"], {}, ["DE", "NA", "FR"]),
        (["YES", "NA", "None"], {}, ["YES", np.nan, "None"]),
        (["US", "NA"], {"na_values": []}, ["US", "NA"]),
        (["3", "-999.0", "NA"], {"na_values": [-999]}, [3, np.nan, np.nan]),
        (["12.5%", "50 %"], {}, [0.125, 0.5]),
        (["1,234", "12,34,567"], {"thousands": ","}, [1234.0, 1234567.0]),
        (["20240131"], {"date_format": "%Y%m%d"}, [datetime(2024, 1, 31)]),
        (["1.2.10", "1.2.11"], {}, ["1.2.10", "1.2.11"]),
    ],
)
def test_what_cells_mean(cells, options, expected, file):
    found = column_of(file(table_of(*cells)), **options)
    assert pd.Series(found).equals(pd.Series(expected))


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("Source,Survey\nYear,2024\n\nx,y\n1,2\n3,4\n5,6\n", ["x", "y"]),
        ("x,y\n\n1,2\n\n3,4\n", ["x", "y"]),
        ("land,2019,2020\nChad,1.5,2\nPeru,3,4\n", ["land", "2019", "2020"]),
        ("0,1,y\n0.5,2,1\n1.5,3,0\n", ["0", "1", "y"]),
        ("x,,y\na,b,c\na,d,c\n", ["x", "column 2", "y"]),
        ("x;y, in kg\n1,5;2,5\n3,5;4,5\n", ["x", "y, in kg"]),
        ("x,tags\n1,a;b;c\n2,d;e;f\n3,g;h;i\n", ["x", "tags"]),
        ("x\na;b\nc\nd\ne\n", ["x"]),
    ],
)
def test_which_row_is_the_header(content, names, file):
    assert list(lk.read(file(content)).names) == names


@pytest.mark.parametrize(
    ("early", "late", "first"),
    [
        ("7", "1.5", 7.0),
        ("12345", "01234", "12345"),
        ("", "word", np.nan),
        ("1,234", "1,5", 1.234),
        ("01/02/2024", "01/13/2024", datetime(2024, 1, 2)),
    ],
)
def test_the_last_row_can_settle_a_column(early, late, first, file, small_slabs):
    found = column_of(file(table_of(*[early] * 600, late)))
    assert pd.isna(found[0]) if pd.isna(first) else found[0] == first


@pytest.mark.parametrize("seed", range(5))
def test_quotes_and_line_breaks_in_cells(seed, file, small_slabs):
    meant = {"5'10\" tall": "5'10\" tall", '"two\n1,""lines"""': 'two\n1,"lines"', '"a"': "a"}
    cells = np.random.default_rng(seed).choice(list(meant), 300)
    found = column_of(file("y,x\n" + "".join(f"1,{cell}\n" for cell in cells)))
    assert found == [meant[cell] for cell in cells]


def test_an_accent_far_into_a_file_tells_the_encoding(file):
    content = ("x,y\n" + "Bern,1\n" * 400_000 + "Zürich,2\n").encode("cp1252")
    assert column_of(file(content))[-1] == "Zürich"


def test_messages_count_rows_as_a_spreadsheet_does(file, small_slabs):
    lines = ["Title", "", "x,y", *["1.5,2", "", " ", ","] * 100, "inf,3"]
    with pytest.raises(lk.DataError, match=r"inf in row 404 of .*table\.csv"):
        lk.LinearRegression().fit(file("\n".join(lines)), "y")


def test_merged_case_takes_the_commonest_spelling(file):
    path = file("x,y\n1,Yes\n2,no\n3,yes\n4,NO\n5,yes\n6,no\n")
    model = lk.LogisticRegression().fit(lk.read(path, case="merge"), "y")
    expected = lk.LogisticRegression().fit({"x": range(1, 7)}, ["yes", "no"] * 3)
    assert model.classes_.tolist() == ["no", "yes"]
    assert_allclose(model.coef_, expected.coef_)


def test_a_column_that_is_not_used_may_be_unclear(file):
    path = file("x,y,when\n1,2,01/02/2024\n2,4,03/04/2024\n3,6.5,05/06/2024\n")
    model = lk.LinearRegression(formula="y ~ x").fit(path)
    assert_allclose(model.predict(path), [23 / 12, 50 / 12, 77 / 12])


def test_categorical_may_be_a_mask(file):
    path = file("a,b,y\n1,7,0\n2,8,5\n4,7,1\n3,8,3\n")
    model = lk.LinearRegression(categorical=np.array([False, True, False])).fit(path, "y")
    assert model.term_names_ == ["a", "b[8]"]


def test_long_codes_stay_apart(file, tmp_path):
    frame = pd.DataFrame({"x": [2**60, 2**60 + 1] * 3, "y": [0, 10, 1, 11, 2, 12]})
    frame.to_parquet(tmp_path / "a.parquet")
    for path in file(saved(frame)), tmp_path / "a.parquet":
        model = lk.LinearRegression(categorical=["x"]).fit(path, "y")
        assert_allclose(model.predict(path), [1, 11] * 3)


def test_at_predict_the_model_says_what_a_column_is(file):
    levels = ["1.1", "1.10", "NA", "beta"]
    train = {"v": levels * 3, "n": np.arange(12) ** 2, "y": [0, 10, 20, 30] * 3}
    model = lk.LinearRegression().fit(train, "y")
    new = lk.read(file("N,V\n007,1.10\n008,NA\n"))
    assert new.to_pandas()["V"][0] == 1.1
    assert_allclose(model.predict(new), [10, 20])
    with pytest.raises(lk.DataError, match=r"'many' in row 2.*a number is needed"):
        model.predict(file("n,v\nmany,beta\n", "words.csv"))


def test_a_file_is_parsed_once(file, monkeypatch):
    parses, parse = [], Sheet.parse
    monkeypatch.setattr(Sheet, "parse", lambda *given: parses.append(1) or parse(*given))
    table = lk.read(file(saved()))
    model = lk.LinearRegression().fit(table, "rooms")
    after_one_use = len(parses)
    assert_array_equal(model.predict(table), model.predict(CLEAN))
    lk.LogisticRegression(formula="lift ~ price + zip").fit(table).score(table)
    assert len(parses) == after_one_use


def test_records_are_the_cells_as_written(file):
    table = lk.read(file(";id;x;\n0;12345678901234567890;1,50;\n;;;\n1;007;;\n"))
    assert pa.Table.from_batches(table.records()).to_pydict() == {
        "column 1": ["0", "1"],
        "id": ["12345678901234567890", "007"],
        "x": ["1,50", None],
    }


def test_a_file_that_changes_is_noticed(file):
    table = lk.read(file(saved()))
    file(saved(CLEAN[:5]))
    with pytest.raises(lk.DataError, match="has changed"):
        table.to_pandas()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_globs_and_folders(suffix, file, tmp_path):
    def write(frame, name):
        path = file("", f"parts/{name}.{suffix}")
        frame.to_parquet(path) if suffix == "parquet" else frame.to_csv(path, index=False)

    write(CLEAN[:20], "part-2")
    write(CLEAN[:0], "part-3")
    write(CLEAN[20:].iloc[:, ::-1].rename(columns=str.upper), "part-10")
    file("", "parts/_SUCCESS")
    for where in tmp_path / "parts", f"{tmp_path}/parts/part-*":
        assert_frame_equal(lk.read(where).to_pandas(), CLEAN)
    write(CLEAN.rename(columns={"zip": "code"}), "part-11")
    with pytest.raises(lk.DataError, match=r"part-2.*part-11.* lacks 'zip' and adds 'code'"):
        lk.read(tmp_path / "parts")


def test_parquet_files_agree_on_types(tmp_path):
    pd.DataFrame({"x": [1], "g": pd.Categorical(["a"])}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"x": [1.5], "g": ["b"]}, index=[9]).to_parquet(tmp_path / "b.parquet", index=True)
    assert lk.read(tmp_path).to_pandas().to_dict("list") == {"x": [1, 1.5], "g": ["a", "b"]}
    pd.DataFrame({"x": ["one"], "g": ["c"]}).to_parquet(tmp_path / "c.parquet")
    with pytest.raises(lk.DataError, match=r"'x' holds double in .*a\.parquet.*string in .*c\.par"):
        lk.read(tmp_path)


def test_a_wide_parquet_file_is_read_in_strips(tmp_path, monkeypatch):
    monkeypatch.setattr("likelier.data.files.parquet._SMALL_GROUP_BYTES", 0)
    wide = pd.concat([CLEAN.add_suffix(str(copy)) for copy in range(12)], axis=1)
    wide.to_parquet(tmp_path / "wide.parquet", row_group_size=25)
    assert_frame_equal(lk.read(tmp_path / "wide.parquet").to_pandas(), wide)


def test_a_parquet_footer_that_miscounts_is_damage(tmp_path):
    pd.DataFrame({"x": np.zeros(60)}).to_parquet(tmp_path / "a.parquet")
    # The file's count of rows is the footer's first 64-bit field: 60, doubled.
    data = (tmp_path / "a.parquet").read_bytes().replace(b"\x16\x78", b"\x16\x7a", 1)
    (tmp_path / "a.parquet").write_bytes(data)
    with pytest.raises(lk.DataError, match="damaged"):
        list(lk.read(tmp_path / "a.parquet").records())


def test_a_partitioned_folder_keeps_its_keys(tmp_path):
    CLEAN.to_parquet(tmp_path / "sales", partition_cols=["town", "zip"])
    found = lk.read(tmp_path / "sales").to_pandas()[CLEAN.columns]
    in_order = [t.sort_values(["rooms", "sold"], ignore_index=True) for t in (found, CLEAN)]
    assert_frame_equal(*in_order)
