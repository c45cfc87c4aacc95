"""Files with names, notes and other formats, as people save them."""

import gzip

import h5py
import hdf5storage
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from rpsa_cvx.readers import read_labels, read_triplets, read_view, read_views

TABLE = pd.DataFrame(
    {"a": [0.5, 1.5, 9.0], "b": [2.0, 1.0, 4.0]}, pd.Index(["s1", "s2", "s3"], name="id")
)


@pytest.fixture
def write(tmp_path):
    def write(text, name="file.csv"):
        (tmp_path / name).write_text(text.replace("/", "\n") + "\n", encoding="utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("t.csv.gz", TABLE.to_csv),
        ("T.CSV", TABLE.to_csv),
        ("t.tabular", lambda path: TABLE.to_csv(path, sep="\t")),
        ("t.list", lambda path: TABLE.to_csv(path, sep=" ")),
        ("t", lambda path: TABLE.to_csv(path, sep=";")),
        ("t.xlsx", TABLE.to_excel),
        ("t.xlsx", lambda path: TABLE.to_excel(path, startrow=2, startcol=1)),
        ("t.parquet", TABLE.to_parquet),
        ("t.parquet", TABLE.reset_index().to_parquet),
    ],
)
def test_one_table_in_every_format(name, save, tmp_path):
    save(tmp_path / name)
    pd.testing.assert_frame_equal(read_view(tmp_path / name, index_column="ID"), TABLE)


def test_a_workbook_with_several_sheets_needs_a_name(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        TABLE.to_excel(book, sheet_name="One")
        (2 * TABLE).to_excel(book, sheet_name="Two")
    with pytest.raises(ValueError, match="'One', 'Two'"):
        read_view(tmp_path / "t.xlsx")
    assert read_view(f"{tmp_path}/t.xlsx:two", index_column=True).equals(2 * TABLE)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    TABLE.to_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr("rpsa_cvx.readers.typed.find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"pip install '\.\[tables\]'"):
        read_view(tmp_path / "t.parquet")


@pytest.mark.parametrize("name", ["words.vec", "words.txt", "words.vec.gz"])
def test_quotation_marks_are_part_of_words(name, tmp_path):
    text = b'3 2\n"we 0.3 0.4\ncat 0.5 0.6 \nsaid" 0.7 0.8\n'
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    vectors = read_view(tmp_path / name)
    assert vectors.index.tolist() == ['"we', "cat", 'said"'] and vectors[2].tolist() == [0.7, 0.8]


def test_columns_are_chosen_and_dropped(write):
    path = write("id,A,class,b,note/s1,1,x,2,/s2,3,y,4,redo")
    for layout in ({"columns": ["a", "b"]}, {"drop": ["class", "note"]}):
        assert read_view(path, index_column=True, **layout).to_numpy().tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("id,a,b/s1,1,2/s2,3,4", ["s1", "s2"]),
        ("gene,a,b/10X,1,2/MARCH1,3,4", ["10X", "MARCH1"]),
        ("sample_id,a,b/0043,1,2/1051,3,4", ["0043", "1051"]),
        ("a,sample_id,b/1,1043,2/3,1051,4", ["1043", "1051"]),
        ("id,a,b/Zoe\u0308,1,2/,,/s2,3,4", ["Zo\u00eb", "s2"]),
        (",0,1/s1,1,2/s2,3,4", ["s1", "s2"]),
        ('"a","b"/"s1",1,2/"s2",3,4', ["s1", "s2"]),
        ("id,a,b/total,1,2/s2,3,4", ["total", "s2"]),
    ],
)
def test_names_need_no_option(write, text, names):
    view = read_view(write(text))
    assert view.index.tolist() == names and view.to_numpy().tolist() == [[1, 2], [3, 4]]


def test_labels_are_named_by_an_identifier_in_any_column(write):
    labels = read_labels(write("class,age,id/a,3,s1/b,4,s2"), column="class")
    assert labels.index.tolist() == ["s1", "s2"]


def test_chosen_columns_keep_the_names_beside_them(write):
    view = read_view(write("id,a,b/s1,1,2/s2,3,4"), columns="b")
    assert view.to_dict() == {"b": {"s1": 2, "s2": 4}}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("id,a,b/s1,1,2/s2,3,4/s3,5,7/Total,9,13", {}),
        ("id,a,b/s1,1,2/s2,3,4/s3,5,7/Total,9,13", {"index_column": True}),
        ("s1,5,2/s2,3,4/TOTAL:,8,6", {}),
        ("id,s1,s2,Total/a,1,3,4/b,2,4,6", {"items": "columns"}),
    ],
)
def test_totals_are_no_item(write, text, options):
    with pytest.raises(ValueError, match=r"(?i)ends with 'total"):
        read_view(write(text), **options)


def test_numbers_that_name_the_items_of_another_table_are_no_feature(write):
    bare = write("1043,0.1,2/1051,0.4,1/1077,0.3,5", "bare.csv")
    named = write("id,c/1077,1/1043,2/1051,3", "named.csv")
    with pytest.raises(ValueError, match=r"first column of \S*bare.csv.*index_column=True"):
        read_views([bare, named])
    assert read_views([bare, named], index_column=True)[0].index.tolist() == [1043, 1051, 1077]


def test_gaps_and_quotes_in_a_tsv(write):
    path = write('id\tnote\ta\ty/s1\t"tall" stem\t1\tu/s2\t\t2\t/s3\t5" pot\t4\tu', "f.tsv")
    assert read_view(path, columns="a")["a"].to_dict() == {"s1": 1, "s2": 2, "s3": 4}
    assert pd.isna(read_labels(path, column="y", allow_missing=True)).tolist() == [0, 1, 0]
    with pytest.raises(ValueError, match="empty cell on line 2, column 2"):
        read_view(write("5\t2/3\t", "f.tsv"))


def test_a_quoted_cell_may_span_lines(write):
    assert read_view(write('a,note/1,"one,/two"/4,'), drop="note")["a"].tolist() == [1, 4]


@pytest.mark.parametrize("name", ["words.vec", "glove.txt"])
def test_word_vectors_with_no_line_of_counts(write, name):
    vectors = read_view(write('the 0.1 0.2/" 0.5 0.6', name))
    assert vectors.index.tolist() == ["the", '"'] and vectors[1].tolist() == [0.5, 0.6]


def test_word_vectors_that_are_cut_short(write):
    with pytest.raises(ValueError, match=r"cut short.* 3 words, and it has 2"):
        read_view(write("3 2/the 0.1 0.2/cat 0.5 0.6", "words.vec"))


def test_a_long_file_is_read_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr("rpsa_cvx.readers.delimited._CHUNK_CELLS", 1)
    X = np.random.default_rng(0).normal(size=(350, 3))
    X[:200] = X[:200].round()  # so that the chunks differ in type
    np.savetxt(tmp_path / "f.csv", X, "%.17g", ",", header="a,b,c")
    np.testing.assert_array_equal(read_view(tmp_path / "f.csv"), X)


def test_a_heading_may_start_with_a_digit(write):
    path = write("Sample,2-Aminobutyrate,Acetate/N01,0.58,328.2/N02,0.1,2")
    assert list(read_view(path, index_column=True)) == ["2-Aminobutyrate", "Acetate"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("id,group,note/s1,a,/s2,b,redo/s3,a,", {"column": "group"}),
        ("id,CLASS/s1,a/s2,b/s3,a", {"column": "class"}),
        ("a//b//a/", {}),
        (
            "sample,diet,sex/s1,x,a/s2,x,b/s3,y,a",
            {"column": 1, "index_column": True, "header": True},
        ),
    ],
)
def test_labels(write, text, options):
    assert read_labels(write(text), **options).tolist() == ["a", "b", "a"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("Report,,/,,/id,class,note/s1,a,x", "skip_rows=2"), ("id,class", "no data")],
)
def test_a_title_or_a_header_alone_is_named(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_labels(write(text), column="class")


def test_one_stray_blank_line_is_ambiguous(write):
    with pytest.raises(ValueError, match="line 3"):
        read_labels(write("a/b//a/b"))


def test_the_error_says_how_positions_count(write):
    with pytest.raises(ValueError, match="after the index column"):
        read_labels(write("sample,diet,sex/s1,x,a/s2,x,b"), column=2, index_column=True)


def test_triplet_headings(write):
    assert read_triplets(write("anchor,neg,pos/0,2,1")).rows.tolist() == [[0, 1, 2]]
    assert read_triplets(write("V1,V2,V3/0,2,1")).rows.tolist() == [[0, 2, 1]]
    with pytest.raises(
        ValueError, match=r"which item is which.*columns=.'left', 'middle', 'right'"
    ):
        read_triplets(write("left,middle,right/0,2,1"))


@pytest.mark.parametrize("row", ["0,2,1", "s1,s3,s2"])
@pytest.mark.parametrize("columns", [None, ["head", "winner", "loser"]])
def test_triplets_with_votes_by_row_or_by_name(write, row, columns):
    path = write(f"head,winner,loser,worker,votes/{row},7,3")
    options = {"views": (0, 0, 0), "names_from": [TABLE], "columns": columns}
    triplets = read_triplets(path, weight="votes", **options)
    assert (triplets.rows.tolist(), triplets.weights.tolist()) == ([[0, 2, 1]], [3])


@pytest.mark.parametrize("save", [io.savemat, hdf5storage.savemat])
def test_a_field_of_a_struct_and_a_row_in_a_cell(save, tmp_path):
    X, cell = TABLE.to_numpy(), np.empty((1, 2), dtype=object)
    cell[0, 0], cell[0, 1] = np.ones((1, 3)), np.ones((1, 2))
    save(str(tmp_path / "d.mat"), {"data": {"X": X, "note": "text"}, "cell": cell})
    np.testing.assert_array_equal(read_view(f"{tmp_path}/d.mat:data.X"), X)
    assert [view.shape for view in read_views(f"{tmp_path}/d.mat:cell")] == [(1, 3), (1, 2)]


def test_a_char_column_of_version_7_3(tmp_path):
    hdf5storage.savemat(str(tmp_path / "d.mat"), {"X": np.eye(2)})
    with h5py.File(tmp_path / "d.mat", "a") as file:
        file["sex"] = np.array([list(b"MFM")], dtype=np.uint16)  # HDF5 holds the transpose
        file["sex"].attrs["MATLAB_class"] = np.bytes_("char")
    assert read_labels(f"{tmp_path}/d.mat:sex").tolist() == ["M", "F", "M"]


def test_a_large_sparse_logical_matrix(tmp_path):
    io.savemat(tmp_path / "d.mat", {"X": sparse.eye_array(40_000, dtype=bool, format="csc")})
    assert read_view(tmp_path / "d.mat").nnz == 40_000


def test_a_workspace_that_also_holds_a_matlab_object(tmp_path):
    def element(kind, data):
        return np.array([kind, len(data)], "<u4").tobytes() + data + bytes(-len(data) % 8)

    io.savemat(tmp_path / "inner.mat", {"x": np.array([[0xDD000000, 2, 1, 1, 1, 1]], np.uint32).T})
    opaque = element(6, np.array([17, 0], "<u4").tobytes())  # class 17 has no shape
    opaque += b"".join(element(1, text) for text in (b"title", b"MCOS", b"string"))
    opaque += (tmp_path / "inner.mat").read_bytes()[128:]
    io.savemat(tmp_path / "d.mat", {"X": TABLE.to_numpy()})
    saved = (tmp_path / "d.mat").read_bytes()
    (tmp_path / "d.mat").write_bytes(saved[:128] + element(14, opaque) + saved[128:])
    np.testing.assert_array_equal(read_view(f"{tmp_path}/d.mat:X"), TABLE)
