"""Files that are easy to misread in silence: alphabets, headers, dates, folders and odd types."""

import gzip
import io
import zipfile
from datetime import datetime, time, timedelta
from uuid import UUID

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from numpy.testing import assert_allclose
from test_files import column_of, file, table_of  # noqa: F401

import likelier as lk

# ruff: noqa: F811


def columns_of(path, **options):
    return lk.read(path, **options).to_pandas().to_dict("list")


WORDS = [
    ("cp1250", ["Łódź", "Gdańsk", "Poznań"]),
    ("cp1251", ["Москва", "Казань"]),
    ("cp1252", ["Genève", "Orléans", "Nîmes"]),
    ("cp1252", ["Málaga", "Logroño"]),
    ("cp1253", ["Αθήνα", "Πάτρα"]),
    ("cp1254", ["İzmir", "Muğla", "Eskişehir"]),
    ("cp1255", ["ירושלים", "חיפה"]),
    ("cp1256", ["القاهرة", "دبي"]),
    ("cp874", ["กรุงเทพ", "เชียงใหม่"]),
    ("cp932", ["東京", "大阪", "さいたま"]),
    ("gb18030", ["北京", "上海", "广州"]),
    ("cp949", ["서울", "부산"]),
    ("big5", ["臺北", "高雄"]),
    ("utf-16", ["Łódź", "東京"]),
    ("utf-8", ["é", "£"]),
]


@pytest.mark.parametrize("plain_rows", [0, 3000])
@pytest.mark.parametrize(("encoding", "words"), WORDS)
def test_each_alphabet_is_read_in_its_encoding(encoding, words, plain_rows, file):
    cells = ["Bern"] * plain_rows + words * 3
    assert column_of(file(table_of(*cells).encode(encoding))) == cells


@pytest.mark.parametrize("sign", "£€")
def test_a_currency_sign_is_no_foreign_word(sign, file):
    assert column_of(file(table_of(f"{sign}5", f"{sign}6.5").encode("cp1252"))) == [5, 6.5]


def test_no_break_spaces_are_spaces(file):
    text = "x,the\xa0day,town\n1\xa0234.5\xa0,1\xa0Jan\xa02024 6:00\u202fPM,St\xa0Ives\n"
    assert columns_of(file(text + "\u200b2,2 Jan 2024,St Ives\n")) == {
        "x": [1234.5, 2],
        "the day": [datetime(2024, 1, 1, 18), datetime(2024, 1, 2)],
        "town": ["St Ives"] * 2,
    }


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#WERT!"])
def test_a_spreadsheets_errors_are_missing(error, file):
    assert_allclose(column_of(file(table_of(error, 1.5, error, 2))), [np.nan, 1.5, np.nan, 2])
    assert pd.isna(column_of(file(table_of("a", error, "b")))).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('"","x"\n"Alder","S"\n"Birch","W"\n"Cedar","W"\n', {"x": ["S", "W", "W"]}),
        (",x\nAlder,\nBirch,S\nCedar,W\n", {"x": [np.nan, "S", "W"]}),
        (",,x\nAl,oak,S\nBo,elm,W\n", {"column 2": ["oak", "elm"], "x": ["S", "W"]}),
        (",,x\nAl,oak,1\nBo,elm,2\n", {"column 2": ["oak", "elm"], "x": [1, 2]}),
        ("x\nred\nblue\nred;tan\nblue;tan\n", {"x": ["red", "blue", "red;tan", "blue;tan"]}),
        ("x\na\nb, c\nd\ne, f\n", {"x": ["a", "b, c", "d", "e, f"]}),
        ("Title\nx,y\n" + "a,b\nc,d\n" * 6, {"x": ["a", "c"] * 6, "y": ["b", "d"] * 6}),
        ("Title,\nx,y\na,b\n", {"x": ["a"], "y": ["b"]}),
    ],
)
def test_a_header_is_not_taken_for_a_title(content, expected, file):
    assert pd.DataFrame(columns_of(file(content))).equals(pd.DataFrame(expected))


@pytest.mark.parametrize(
    ("content", "option", "rows"),
    [
        ("x\nSmith, Al\nJones, Bo\n", {"delimiter": "|"}, 2),
        ("x\nred;tan\nred;blue\n", {"delimiter": "|"}, 2),
        ("x\n0,1\n2,5\n", {"delimiter": "|"}, 2),
        ("x,,z\na,b,c\nd,e,f\n", {"skip_rows": 0}, 2),
    ],
)
def test_a_header_that_could_be_either_row_is_asked_about(content, option, rows, file):
    with pytest.raises(
        lk.DataError, match=r"header.*ambiguous.*row 2.*row 1.*skip_rows.*delimiter"
    ):
        lk.read(file(content))
    assert len(column_of(file(content), **option)) == rows


@pytest.mark.parametrize(
    "cell",
    [
        "2021-07-01 10:00:00 EDT",
        "2021-07-01 09:00 EST",
        "7/1/2021 7:00 AM PDT",
        "Thu, 01 Jul 2021 16:00:00 CEST",
        "Thu Jul  1 10:00:00 EDT 2021",
        "2021-07-01 10:00:00 America/New_York",
        "2021-07-01T16:00+02:00[Europe/Paris]",
        "2021-07-01 22:00:00 +0800 CST",
        "2021-07-01 15:00 GMT+1",
        "Thu Jul 01 2021 15:00:00 GMT+0100 (British Summer Time)",
    ],
)
def test_a_named_zone_places_the_time(cell, file):
    assert column_of(file(table_of(cell, "12/31/2021")))[0] == datetime(2021, 7, 1, 14)


@pytest.mark.parametrize("zone", ["IST", "CST", "Mars/Olympus", "Romance Standard Time"])
def test_a_zone_that_is_unclear_is_refused(zone, file):
    with pytest.raises(lk.DataError, match=f"{zone}' in row 2.*time zone.*offset"):
        column_of(file(table_of(f"2021-07-01 10:00 {zone}", f"2021-07-02 10:00 {zone}")))


@pytest.mark.parametrize("options", [{}, {"date_format": "%d/%m/%y"}])
def test_a_two_digit_year_far_ahead_needs_its_century(options, file):
    path = file(table_of("25/03/69", "20/03/68", "31/01/05"))
    with pytest.raises(lk.DataError, match=r"'20/03/68' in row 3.*first_year=.*--first-year"):
        column_of(path, **options)
    for first_year, years in (1930, [1969, 1968, 2005]), (2000, [2069, 2068, 2005]):
        assert [day.year for day in column_of(path, first_year=first_year, **options)] == years
    assert column_of(file(table_of("20/03/2068")))[0].year == 2068


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("start", [2**53, -(2**62), 2**63])
def test_long_integers_keep_every_digit(start, suffix, file):
    ids = [start + 1, start + 2, start + 3]
    dtype = "Int64" if start < 2**63 else "UInt64"
    frame = pd.DataFrame({"x": pd.array([*ids, None], dtype), "id": [*ids, 1], "y": range(4)})
    path = file(frame.to_csv(index=False) if suffix == "csv" else frame.to_parquet())
    found = columns_of(path)
    assert found["x"][:3] == ids and pd.isna(found["x"][3]) and found["id"] == [*ids, 1]
    twice = pd.DataFrame({"x": [0, 1, 10, 11], "id": np.repeat(ids[:2], 2)})
    path = file(twice.to_csv(index=False) if suffix == "csv" else twice.to_parquet())
    assert list(map(int, lk.NaiveBayes().fit(path, "id").predict(path))) == twice.id.tolist()
    means = lk.LinearRegression(formula="x ~ C(id)").fit(path).predict(path)
    assert_allclose(means, [0.5, 0.5, 10.5, 10.5])


def test_integers_too_long_for_any_type_are_text(file):
    assert column_of(file(table_of(10**20, 10**20 + 1))) == [str(10**20), str(10**20 + 1)]
    assert column_of(file(table_of("1e20", 5))) == [1e20, 5]


def book(path, rows, merges=()):
    made = openpyxl.Workbook()
    for row in rows:
        made.active.append(row)
    for cells in merges:
        made.active.merge_cells(cells)
    made.save(path / "book.xlsx")
    return path / "book.xlsx"


def test_merged_cells_fill_the_body_and_not_the_titles(tmp_path):
    rows = [["Trial"], [], ["site", "Score"], [None, "a", "b"], ["N", 1, 2], [None, 3], ["S", 5, 6]]
    path = book(
        tmp_path,
        [*rows, [None, None, 7]],
        ["A1:C2", "A3:A4", "B3:C3", "A5:A6", "B6:C6", "A7:A8", "B7:B8"],
    )
    assert columns_of(path) == {"site": list("NNSS"), "a": [1, 3, 5, 5], "b": [2, 3, 6, 7]}


def test_durations_and_times_in_a_sheet_are_days(tmp_path):
    path = book(tmp_path, [["x", "at"], [timedelta(hours=6), time(18)], [timedelta(1.5), time(3)]])
    assert columns_of(path) == {"x": [0.25, 1.5], "at": [0.75, 0.125]}


@pytest.mark.parametrize("writer", ["openpyxl", "xlsxwriter"])
def test_a_formula_with_no_result_stops_only_a_model_that_uses_it(writer, tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3], "y": [2, 4, 6], "z": [7, "=A3*2", "=A4*2"]})
    frame.to_excel(tmp_path / "a.xlsx", index=False, engine=writer)
    with pytest.raises(lk.DataError, match=r"'z'.*never calculated in row 3 .*2 such"):
        lk.LinearRegression().fit(tmp_path / "a.xlsx", "y")
    assert_allclose(lk.LinearRegression(formula="y ~ x").fit(tmp_path / "a.xlsx").coef_, 2)


def test_a_formulas_stored_result_is_its_value(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as made:
        sheet = made.add_worksheet("data")
        sheet.write_row(0, 0, ["x", "y"])
        for row, result in enumerate([0, 4], 1):
            sheet.write_formula(row, 0, f"=B{row + 1}*2", None, result)
            sheet.write(row, 1, result / 2)
        made.add_worksheet("other").write_formula("A2", "=1+1")
    assert column_of(tmp_path / "a.xlsx", sheet="data") == [0, 4]


def test_an_open_document_sheet_is_read_unless_rows_are_merged(file):
    def sheet(span):
        cell = (
            '<table:table-cell office:value-type="string" {}><text:p>{}</text:p></table:table-cell>'
        )
        rows = "".join(
            f"<table:table-row>{cell.format(*each)}</table:table-row>"
            for each in (("", "x"), (f'table:number-rows-spanned="{span}"', "a"))
        )
        with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
            archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            archive.writestr("META-INF/manifest.xml", "<manifest/>")
            archive.writestr("content.xml", f'<table:table table:name="s">{rows}</table:table>')
        return file(data.getvalue(), "a.ods")

    assert column_of(sheet(1)) == ["a"]
    with pytest.raises(lk.DataError, match=r"merged.*\.xlsx"):
        lk.read(sheet(2))


def test_int96_timestamps_keep_their_year(tmp_path):
    days = [datetime(1500, 1, 2), datetime(9999, 12, 31)]
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"x": days}), path, use_deprecated_int96_timestamps=True)
    assert column_of(path) == days == next(lk.read(path).records())["x"].to_pylist()


def odd_types():
    """Three levels in each column, and the text of the first."""
    months = pd.period_range("2024-01", periods=3, freq="M")
    frame = pd.DataFrame({"period": months, "band": pd.interval_range(0, 3)})
    table = pa.table(frame.assign(grade=pd.Categorical([1, 2, 3]), y=[0.0, 10, 5]))
    more = {
        "uuid": pa.array([UUID(int=2**127 + n).bytes for n in range(3)], pa.uuid()),
        "bytes": pa.array([b"\xff\x00", b"\xff\x01", b"\xfe"]),
        "words": pa.array([word.encode() for word in ("Łódź", "b", "c")]),
    }
    for name, cells in more.items():
        table = table.append_column(name, cells)
    first = {"period": "2024-01", "band": "(0, 1]", "grade": 1, "bytes": "0xff00", "words": "Łódź"}
    return table.take([0, 1, 2] * 4), first | {"uuid": str(UUID(int=2**127))}


@pytest.mark.parametrize("name", odd_types()[1])
def test_parquets_odd_types_are_levels(name, tmp_path):
    (table, first), path = odd_types(), tmp_path / "a.parquet"
    pq.write_table(table, path)
    assert column_of(path, name)[0] == first[name]
    model = lk.LinearRegression(formula=f"y ~ {name}").fit(path)
    assert_allclose(model.predict(path), table["y"], atol=1e-9)
    assert_allclose(model.predict({name: [first[name]]}), 0, atol=1e-9)


def part(x, suffix="csv"):
    frame = pd.DataFrame({"x": [x]})
    return frame.to_csv(index=False) if suffix == "csv" else frame.to_parquet()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_folders_keys_are_columns_however_the_files_are_found(suffix, file, tmp_path):
    root = tmp_path / "run=1"
    folders = ["day=2024-01-31/n=-1/site=St%20Ives", "day=2024-02-01/n=2/site=Bern"]
    paths = [file(part(x, suffix), f"run=1/{f}/p.{suffix}") for x, f in enumerate(folders)]
    days = [datetime(2024, 1, 31), datetime(2024, 2, 1)]
    expected = {"x": [0, 1], "day": days, "n": [-1, 2], "site": ["St Ives", "Bern"]}
    for where in root, f"{root}/**/*.{suffix}", f"{root}/day=*", paths, sorted(root.iterdir()):
        assert columns_of(where) == expected
    assert next(lk.read(root).records())["site"].to_pylist() == ["St Ives"]
    assert columns_of(paths[0]) == {"x": [0]}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_linked_folders_and_parts_with_no_suffix_are_read_once(suffix, file, tmp_path):
    file(part(1, suffix), f"all/a/p.{suffix}")
    file(part(2, suffix), "all/b/000000_0")
    file(part(3, suffix), "elsewhere/part-00000")
    file("Notes, not rows\n", "all/README")
    try:
        for link, target in ("0", "a"), ("c", "../elsewhere"), ("a/up", ".."), ("out", ".."):
            (tmp_path / "all" / link).symlink_to(target, target_is_directory=True)
    except OSError:
        pytest.skip("needs links")
    assert column_of(tmp_path / "all") == [1, 2, 3]
    (tmp_path / "all" / f"gone.{suffix}").symlink_to("nowhere")
    with pytest.raises(lk.DataError, match="gone"):
        lk.read(tmp_path / "all")


def test_a_delta_table_is_refused_unless_its_files_are_listed(file, tmp_path):
    live = file(part(1, "parquet"), "lake/t/k=1/new.parquet")
    file(part(0, "parquet"), "lake/t/k=1/removed.parquet")
    file("{}", "lake/t/_delta_log/0.json")
    for where in "lake", "lake/t", "lake/t/k=1", "lake/t/*/*.parquet", "lake/t/*":
        with pytest.raises(lk.DataError, match="Delta Lake"):
            lk.read(tmp_path / where)
    assert column_of([live]) == [1]


def stata(version):
    pd.DataFrame({"x": [1.0]}).to_stata(data := io.BytesIO(), version=version)
    return data.getvalue()


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ('{"x": 1}\n{"x": 2}\n', "JSON"),
        ('\ufeff[\n  {\n    "x": 1\n  }\n]', "JSON"),
        ("[[1, 2], [3, 4]]", "JSON"),
        ('{"x": [1]}'.encode("utf-16"), "JSON"),
        (stata(114), "Stata"),
        (stata(118), "Stata"),
        (gzip.compress(stata(118)), "Stata"),
        (b"$FL2@(#) IBM SPSS STATISTICS\xff\x00", "SPSS"),
        (gzip.compress(b"X\n\0\0\0\3"), "R data"),
        ("<html><table></table></html>", "HTML"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 7 else "",
)
def test_another_format_is_named(content, name, file):
    with pytest.raises(lk.DataError, match=f"is an? {name} file.*load it with"):
        lk.LinearRegression().fit(file(content), "x")


@pytest.mark.parametrize(
    "cells",
    [["é"], ["°"], ["Bern"] * 60_000 + ["é"], ["e" * 250_000 + "é"], ["東京"] * 120_000],
    ids=["one letter", "one sign", "far down", "far into a cell", "no ASCII word"],
)
def test_valid_utf8_is_never_taken_for_another_encoding(cells, file):
    cells = ["Bern", "Bern", *cells]
    assert column_of(file(table_of(*cells).encode())) == cells


@pytest.mark.parametrize(("threads", "pooled"), [(1, False), (2, False), (4, True)])
def test_arrows_pool_never_exceeds_the_thread_limit(threads, pooled, tmp_path, monkeypatch):
    pq.write_table(pa.table({"x": [1.5, 2.5]}), tmp_path / "table.parquet")
    asked, iter_batches = [], pq.ParquetFile.iter_batches

    def recording(*arguments, use_threads, **options):
        asked.append(use_threads)
        return iter_batches(*arguments, use_threads=use_threads, **options)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", recording)
    monkeypatch.setattr(pa, "cpu_count", lambda: 4)
    with lk.config(threads=threads):
        assert column_of(tmp_path / "table.parquet") == [1.5, 2.5]
    assert asked == [pooled]
