import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodeproof import UsageError
from nodeproof.model import quantities as q


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("4096", 4096),
        (4096, 4096),
        ("4111", 4096),
        ("256MiB", 256 << 20),
        (" 256 mib ", 256 << 20),
        ("2G", 2 << 30),
        ("2Gi", 2 << 30),
        ("2GB", 2 * 10**9),
        ("1.5g", 3 << 29),
        ("1kB", 992),
        ("90%", 9000 - 8),
        ("100 %", 10000),
    ],
)
def test_sizes(text, expected):
    assert q.parse_size(text, "--size").of(10000) == expected


@pytest.mark.parametrize("text", ["0", "15", "lots", "", "-1G", "0%", "101%", "1,5G", "1e9", "2X"])
def test_bad_sizes_name_the_flag_and_the_value(text):
    with pytest.raises(UsageError, match=f"--size {text!r}"):
        q.parse_size(text, "--size")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("30", 30), (0.5, 0.5), ("30 S", 30), ("90m", 5400), ("2h", 7200), ("1h 30min", 5400)],
)
def test_durations(text, seconds):
    assert q.parse_duration(text, "--duration") == seconds


@pytest.mark.parametrize("text", ["", "0", "-3", "soon", "nan", "inf", "1h30", "1:30", "999d"])
def test_bad_durations(text):
    with pytest.raises(UsageError, match="--duration"):
        q.parse_duration(text, "--duration")


@pytest.mark.parametrize(
    ("text", "numbers"),
    [("2,4", [2, 4]), ("0 - 2, 11,", [0, 1, 2, 11]), ("1 0", [0, 1]), ([4, "1-2"], [1, 2, 4])],
)
def test_lists_of_numbers(text, numbers):
    assert q.parse_numbers(text, "--tests", 11) == numbers


@given(st.sets(st.integers(0, 63), min_size=1))
def test_printed_lists_read_back(numbers):
    assert q.parse_numbers(q.format_numbers(numbers), "--tests", 63) == sorted(numbers)


@given(st.text(max_size=12) | st.text("0123456789.,-% gGibmsx", max_size=8))
def test_any_text_is_read_or_refused_in_one_line(text):
    parsers = [
        q.parse_size,
        q.parse_duration,
        lambda value, flag: q.parse_numbers(value, flag, 11),
        lambda value, flag: q.parse_count(value, flag, 1, 9),
    ]
    for parse in parsers:
        try:
            assert parse(text, "--flag")
        except UsageError as error:
            assert len(str(error).splitlines()) == 1


def test_every_command_reads_counts_and_precisions_alike():
    for text, number in (("1e3", 1000), ("2K", 2048), ("2^4+1", 17), ("0x1e3", 483), ("1_0", 10)):
        assert q.parse_count(text, "--events", 1, 10**6) == number
    for choices in (("float", "double"), ("fp32", "fp64"), ("float32", "float64")):
        for words, choice in zip(
            ("Float fp32 float32", "double FP64 float64"), choices, strict=True
        ):
            assert {q.parse_choice(word, "", choices) for word in words.split()} == {choice}
