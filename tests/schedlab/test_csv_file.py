import csv

import pytest

from schedlab.csv_file import write_csv


def written(tmp_path, columns, rows):
    write_csv(tmp_path / "t.csv", columns, rows)
    with (tmp_path / "t.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("text", ["=1", "+1", "-a", "-1+2", "@a", "\ta", "\ra", "\na", "  =1", "\uff1d1", "\uff20a"])
def test_a_formula_gets_a_quote_in_a_heading_and_in_a_cell(tmp_path, text):
    assert written(tmp_path, [text], [{text: text}]) == [[f"'{text}"], [f"'{text}"]]


@pytest.mark.parametrize("value", [-1, -0.5, -1e-07, "-1", "-.5", "-1e-07", "a=b", 'a,"b"\nc'])
def test_numbers_and_plain_text_are_not_changed(tmp_path, value):
    assert written(tmp_path, ["a"], [{"a": value}])[1] == [str(value)]


def test_a_null_or_absent_value_is_empty(tmp_path):
    assert written(tmp_path, ["a", "b", "c"], iter([{"a": None, "c": True, "d": 1}]))[1] == ["", "", "true"]
