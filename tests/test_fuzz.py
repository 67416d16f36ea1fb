import pytest
from fuzz import TARGETS, attempt


@pytest.mark.parametrize("target", TARGETS)
def test_only_our_own_errors_come_out(target, tmp_path):
    for seed in range(60):
        attempt(target, seed, tmp_path / "case")
