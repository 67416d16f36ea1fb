"""Long slabs of plain rows have a parser of their own, which must agree with Arrow's."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import likelier as lk
from likelier.data.files import sheet

FLOATS = sheet.Floats(frozenset("ac"), ".", ("", "NA"))


@pytest.fixture(scope="module")
def parser():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sheet, "_KERNEL_BYTES", 0)
        yield lk.read(io.StringIO("a,b,c\n1.5,x,2.5\n"))._reader._sheets[0]


@pytest.mark.parametrize("form", ["{!r}", "{:.18e}", "{:.5E}", "{:.9f}"])
def test_each_numeral_becomes_the_nearest_float(form, parser):
    rng = np.random.default_rng(0)
    values = rng.normal(size=20_000) * 10.0 ** rng.uniform(-60, 8, 20_000)
    cells = [form.format(value) for value in values.tolist()]
    slab = "".join(f'{cell},"x, y",NA\r\n' for cell in cells).encode()
    found = parser._read_plain(slab, FLOATS)
    assert_array_equal(found["a"], list(map(float, cells)))
    assert set(found["b"].to_pylist()) == {"x, y"} and found["c"].null_count == len(cells)


USUAL = ["1.5", "-0.25", "7", "1e-3", "3.", "", "NA", "0.30000000000000004"]
AWKWARD = [
    *("9007199254740993", "0.1234567890123456789012", "1e400", "1e-320", "1e", "1e+", "-", ".5"),
    *("+1", " 1", "1 ", "1.2.3", "--1", "inf", "N", "é", '"', '""', '"1"', '"a""b"', '"a"b', 'a"b'),
    *('"a\nb"', "\r", "\n", ",", "\0", "1e99999999999999999999"),
]


@settings(max_examples=300)
@given(
    cells=st.lists(st.sampled_from(USUAL), min_size=6, max_size=6),
    odd=st.sampled_from(AWKWARD),
    at=st.integers(0, 5),
    end=st.sampled_from(["\n", "\r\n", ""]),
)
def test_it_agrees_with_arrow_or_leaves_the_slab_to_it(cells, odd, at, end, parser):
    def slab():
        return f"{','.join(cells[:3])}\n{','.join(cells[3:])}{end}".encode()

    assert parser._read_plain(slab(), FLOATS).equals(parser._read(slab(), FLOATS, None))
    cells[at] = odd
    if found := parser._read_plain(slab(), FLOATS):
        assert found.equals(parser._read(slab(), FLOATS, None))
