import pandas as pd
import pytest

from likelier.data.training import read_training

DAYS = ["2024-01-30", "2024-01-31 08:00", None, "2024-01-30"]


@pytest.mark.parametrize(
    ("cells", "marked", "is_date"),
    [
        (DAYS, None, True),
        (DAYS, ["day"], False),
        ([*DAYS[:3], "soon"], None, False),
        ([*DAYS[:3], "2024-13-45"], None, False),
        (pd.Categorical(DAYS), None, False),
    ],
)
def test_text_is_a_date_only_if_every_cell_is_one(cells, marked, is_date):
    table = pd.DataFrame({"day": cells})
    training = read_training(table, {}, target="none", categorical=marked, text_dates=True)
    assert tuple(training.schema.dates) == ("day",) * is_date
    if is_date:
        assert training.measured.ranges.low[0] == (pd.Timestamp(DAYS[0]) - pd.Timestamp(0)).days
