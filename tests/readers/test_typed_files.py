"""Parquet files and workbooks, whose types and nulls must survive."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from rpsa_cvx.readers import read_labels, read_triplets, read_view

FRAME = pd.DataFrame({"id": ["s1", "s2", "s3"], "a": [0.5, 0.1, 0.3], "b": [2.0, 1.0, 4.0]})


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parquet(columns, index=None):
    pd.DataFrame(columns, index).to_parquet("f.parquet")
    return "f.parquet"


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("f.xlsx")
    return "f.xlsx"


@pytest.mark.parametrize("index_column", ["id", True, None])
@pytest.mark.parametrize(
    "frame",
    [FRAME.sort_values("a"), FRAME.set_index("id", drop=False), FRAME.set_index("id")],
    ids=["left by sorting", "also a column", "plain"],
)
def test_a_stored_index_is_no_feature(frame, index_column):
    view = read_view(parquet(frame), index_column=index_column)
    pd.testing.assert_frame_equal(view.sort_index(), FRAME.set_index("id"))


def test_a_multi_index_names_items_by_tuples_or_by_one_level():
    source = parquet(FRAME.assign(visit=[1, 1, 2]).set_index(["id", "visit"]))
    assert read_view(source)["a"].to_dict() == {("s1", 1): 0.5, ("s2", 1): 0.1, ("s3", 2): 0.3}
    assert read_view(source, index_column="id").equals(FRAME.set_index("id"))


@pytest.mark.parametrize("labels", [[None, "a", None, "b"], ["a", "b", "a", None]])
@pytest.mark.parametrize("name", ["f.parquet", "f.xlsx", "f.csv"])
def test_missing_labels_keep_their_places(labels, name):
    frame = pd.DataFrame({"label": labels})
    parquet(frame)
    frame.to_csv("f.csv", index=False)
    workbook(["label"], *([label or "#N/A"] for label in labels))
    found = read_labels(name, allow_missing=True)
    assert [None if pd.isna(own) else own for own in found] == labels


@pytest.mark.parametrize("row", range(3))
def test_a_row_of_nulls_keeps_its_place(row):
    frame = FRAME[["a", "b"]].copy()
    frame.iloc[row] = np.nan
    frame.to_csv("f.csv", index=False)
    for source in (parquet(frame), "f.csv"):
        assert_array_equal(read_view(source, allow_missing=True), frame)
    with pytest.raises(ValueError, match=f"empty cell on line {row + 1}"):
        read_view("f.parquet")


@pytest.mark.parametrize("gap", ["#DIV/0!", "=1+1"])
def test_errors_and_formulas_with_no_value_at_the_edge_of_a_sheet(gap):
    source = workbook(["a", "b"], [5, 2], [gap, gap])
    assert_array_equal(read_view(source, allow_missing=True), [[5, 2], [np.nan, np.nan]])
    with pytest.raises(ValueError, match="empty cell on line 3"):
        read_view(source)
    with pytest.raises(ValueError, match="empty cell on line 1, column 3"):
        read_view(workbook([5, 2, gap], [3, 4, gap]))


def test_numbers_typed_as_text_with_a_decimal_comma():
    source = workbook([1.5, "2,5"], ["3,5", 4.5])
    assert read_view(source, decimal=",").tolist() == [[1.5, 2.5], [3.5, 4.5]]


def test_a_column_of_lists():
    view = read_view(parquet({"z": [[1, 2], None, [3, 4]]}), allow_missing=True)
    assert list(view) == ["z_0", "z_1"]
    assert_array_equal(view, [[1, 2], [np.nan, np.nan], [3, 4]])
    assert read_view(parquet({"z": [[[1, 2], [3, 4]]]})).to_numpy().tolist() == [[1, 2, 3, 4]]


@pytest.mark.parametrize("nested", [[["u"], ["v", "w"]], [{"x": 1}, {"x": 2}]])
def test_uneven_lists_and_records_are_an_error_only_if_used(nested):
    source = parquet({"z": nested, "a": [0.5, 1.5]})
    assert read_view(source, columns="a")["a"].tolist() == [0.5, 1.5]
    for read in (read_view, lambda source: read_labels(source, column="z")):
        with pytest.raises(ValueError, match=r"lists of different lengths.*'z'"):
            read(source)


def test_in_parquet_na_is_a_name():
    assert read_labels(parquet({"region": ["NA", "EU"]})).tolist() == ["NA", "EU"]


@pytest.mark.parametrize("dtype", ["Int64", "float64", "category"])
def test_whole_numbers_beside_a_null_stay_whole(dtype):
    source = parquet({"y": pd.Series([1, None, 2], dtype=dtype)})
    assert read_labels(source, allow_missing=True, as_text=True)[[0, 2]].tolist() == ["1", "2"]
    assert_array_equal(read_labels(source, allow_missing=True), [1, np.nan, 2])


def test_values_keep_their_bits_and_dates_are_no_numbers():
    single = np.float32([0.1, 0.7])
    view = read_view(parquet({"a": single, "b": [True, False]}))
    assert_array_equal(view, np.c_[single, [1, 0]])
    with pytest.raises(ValueError, match=r"'2020-01-01.*drop='day'"):
        read_view(parquet({"a": single, "day": pd.date_range("2020-01-01", periods=2)}))


def test_triplets_by_name_in_typed_files():
    named = {"views": (0, 0, 0), "names_from": [pd.DataFrame({"a": [1, 2, 3]}, [71, 72, 73])]}
    headings = ["far", "anchor", "near"]
    for source in workbook(headings, [72, 71, 73]), parquet({"k": [72], "i": [71], "j": [73]}):
        assert read_triplets(source, **named).rows.tolist() == [[0, 2, 1]]
