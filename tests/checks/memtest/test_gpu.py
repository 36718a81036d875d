"""What only a whole, real card can show."""

import pytest

from support.commands import measured, report_of
from support.devices import find_device

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def gpu():
    return find_device("cuda:0") or pytest.skip("there is no cuda:0")


def test_quick_covers_the_card_and_reads_its_counters(gpu):
    code, report = report_of("check", "--level", "quick", "--device", "cuda:0")
    result = next(result for result in report["results"] if result["check"] == "memtest")
    assert (code, result["status"]) == (0, "pass")
    assert measured(result, "bytes_tested")[0]["value"] >= 0.98 * result["evidence"]["free_bytes"]
    assert [(r["source"], r["when"]) for r in report["readings"]] == [
        (gpu.uuid, "before"),
        (gpu.uuid, "after"),
    ]


def test_a_size_that_exists_but_is_not_free_is_incomplete(gpu):
    code, report = report_of(
        "memtest", "--device", "cuda:0", "--size", gpu.total_bytes, "--tests", 2
    )
    assert (code, report["results"][0]["findings"][0]["code"]) == (3, "memory.short")
