import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lamella.features.columns.column import Source
from lamella.features.columns.kinds import infer_column
from lamella.table.cells import Text
from lamella.table.date_order import dates_in_order
from lamella.table.dates import read_dates
from lamella.table.durations import read_durations
from lamella.table.numbers import read_numbers
from lamella.table.spellings import looked_up, usual_spellings
from lamella.table.table import Style

seeded = settings(derandomize=True, database=None, max_examples=200, deadline=None)


@seeded
@given(
    st.integers(-(10**11), 10**11),
    st.sampled_from([("", "."), (",", "."), (".", ","), (" ", ","), ("'", ".")]),
    st.sampled_from([("{}", ""), ("${}", "$"), ("{} €", "€"), ("{}%", "%"), (" {} kg ", "kg"), ("{}km", "km")]),
)
def test_a_written_number_reads_back(cents, marks, form):
    digits = f"{cents / 100:,.2f}".translate({ord(","): marks[0], ord("."): marks[1]})
    numbers = read_numbers([form[0].format(digits)])
    assert (numbers.values(marks[1])[0], numbers.units.cells()[0]) == (cents / 100, form[1])


@seeded
@given(
    st.datetimes(datetime.datetime(1969, 1, 1), datetime.datetime(2068, 1, 1)).map(lambda d: d.replace(microsecond=0)),
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%d.%m.%y", "%d %B %Y", "%b %d, %Y", "%a %d-%b-%y", "%Y年%m月%d日"]),
    st.sampled_from([" %H:%M:%S", " %I:%M:%S %p"]),
)
def test_a_written_date_reads_back(moment, day, time):
    assert (
        read_dates([moment.strftime(day + time)]).times("dmy").clock[0]
        == moment.replace(tzinfo=datetime.UTC).timestamp()
    )


@seeded
@given(st.lists(st.text("0123456789.,-+/: eEkM$%(J)an²٣", max_size=12) | st.text(max_size=5), min_size=1, max_size=5))
def test_any_text_is_a_finite_value_or_none(texts):
    for values in (read_numbers(texts).values("."), read_dates(texts).month_first):
        assert values.shape == (len(texts),)
        assert not np.isinf(values).any()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("19M", 19e6),
        ("201k", 201e3),
        ("5m", 5),
        ("10,000+", 1e4),
        ("(12)", -12),
        ("-$4.99", -4.99),
        ("1e-3", 0.001),
        ("1,23,456", 123456),
    ],
)
def test_numbers(text, value):
    assert read_numbers([text]).values(".")[0] == value


def understand(*source):
    return infer_column(Source(*source))


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["735-739", "715-719", "690-694"], "category"),
        (["1.0.0", "1.2.10", "2.0.1"], "category"),
        (["02134", "10001", "00501"], "category"),
        (["< 1 year", "2 years", "3 years", "4 years", "10+ years"], "category"),
        (["2 days", "3 weeks", "1 month"], "category"),
        (["0", "1", "2", "3+"], "numeric"),
        (["18.00.00", "19.00.00", "07.30.00"], "date"),
    ],
)
def test_kinds(cells, kind):
    assert understand("a", Text.of(cells * 10), Style(typed=False)).kind == kind


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        (["1,200,000", "950"], ["900,000", "800,000", "12,50"]),
        (["12/25/2020"], ["01/12/2020", "02/12/2020", "13/01/2020"]),
    ],
)
def test_one_odd_cell_does_not_change_how_the_others_are_read(trained, later):
    column = understand("a", Text.of(trained), Style())
    with pytest.raises(ValueError, match=r"decimal=|date_order="):
        column.parse(Text.of(later), Style())


@seeded
@given(st.lists(st.text("0123456789.,-/: e$€m２", max_size=12), min_size=2, max_size=8))
def test_a_text_reads_the_same_alone_and_among_others(texts):
    texts = [*texts, "1.250,75 €", "2024-02-29 23:59:59.25", "0.1", "1e-7"]
    for read in (lambda some: read_numbers(some).with_comma, lambda some: read_dates(some).month_first):
        np.testing.assert_array_equal(
            read(texts), np.concatenate([read([text]) for text in texts[:-4]] + [read(texts[-4:])])
        )
        np.testing.assert_array_equal(read(texts[-4:]), np.concatenate([read([text]) for text in texts[-4:]]))


def test_units_that_differ_only_in_case():
    assert read_numbers(["5 MW", "5 mW", "300 K", "5 KG"]).units.cells() == ["MW", "mw", "k", "kg"]


def test_a_code_matches_without_its_leading_zero():
    column = understand("zip", cells := Text.of(["01234", "98765"] * 2), Style(typed=False))
    column.learn(Source("zip", cells, Style(typed=False)), slice(None))
    assert column.parse(np.array([98765.0, 1234.0]), Style()).tolist() == [1, 0]


def test_the_spellings_of_yes_and_no_are_one_only_among_answers():
    assert set(usual_spellings({"Yes": 9, "Y": 2, "true": 1, "No": 9, "n": 3, "": 1}).values()) == {"Yes", "No", ""}
    assert usual_spellings({"yes": 9, "y": 2, "x": 3})["y"] == "y"
    assert looked_up(["1", "F", "Y", "x"], {"Yes": 5, "No": 6, "": 7}) == [5, 6, 5, None]
    assert looked_up(["N", "true"], {"NO": 0, "SE": 1, "Y": 2}) == [None, None]


def texts(start, count, days, form):
    return [(datetime.date(*start) + datetime.timedelta(days * i)).strftime(form) for i in range(count)]


@pytest.mark.parametrize("cells", [texts((2007, 1, 1), 900, 7, "%y-%m-%d"), ["21-01-25"]])
def test_a_year_that_may_come_first_is_never_guessed(cells):
    with pytest.raises(ValueError, match="year first"):
        dates_in_order("day", cells, read_dates(cells), None, "")


@pytest.mark.parametrize(
    ("form", "given", "order"),
    [("%d/%m/%Y", "ymd", "dmy"), ("%Y-%m-%d", "ymd", ""), ("%y/%m/%d", "ymd", "ymd"), ("%d.%m.%y", None, "dmy")],
)
def test_the_order_that_a_column_keeps(form, given, order):
    cells = texts((2020, 1, 1), 60, 1, form)
    times, found, _ = dates_in_order("day", cells, read_dates(cells), given, "")
    assert found == order
    assert (np.diff(times.clock) == 86_400).all()


@pytest.mark.parametrize(("step", "kind"), [(1, "ignored"), (37, "numeric")])
def test_a_number_that_counts_up_is_an_identifier_but_an_amount_is_not(step, kind):
    assert understand("employee_num", 500.0 + step * np.arange(50), Style()).kind == kind


def test_an_identifier_with_a_gap_and_a_word_with_a_full_stop():
    assert understand("id", np.r_[np.nan, np.arange(50.0)], Style()).kind == "ignored"
    assert usual_spellings({"Basic": 9, "Basic.": 1, "Pro": 5})["Basic."] == "Basic"


def test_hours_may_leave_their_minutes_unsaid():
    assert read_durations(["1h30", "0h05"]).tolist() == [5400, 300]
