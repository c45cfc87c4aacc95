import zipfile

import h5py
import hdf5storage
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import io, sparse

from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx.readers import (
    binary,
    delimited,
    read_labels,
    read_pairs,
    read_triplets,
    read_view,
    read_views,
)

X = np.random.default_rng(0).normal(size=(5, 3))
SQUARE = np.arange(200, 216, dtype=np.uint8).reshape(4, 4)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["old", "v7.3"])
def save_mat(request):
    def save(**variables):
        if request.param == "old":
            io.savemat("f.mat", variables, do_compression=True)
        else:
            hdf5storage.savemat("f.mat", variables, store_python_metadata=False)

    return save


def cell(*members):
    array = np.empty((1, len(members)), dtype=object)
    for position, member in enumerate(members):
        array[0, position] = member
    return array


def write(contents, name="f.csv"):
    with open(name, "wb") as file:
        file.write(contents if isinstance(contents, bytes) else contents.encode())
    return name


def test_mat_keeps_shapes_and_orientation(save_mat):
    matrices = {"X": X, "S": SQUARE, "row": X[:1], "column": X[:, :1]}
    save_mat(**matrices)
    for name, matrix in matrices.items():
        assert_array_equal(read_view(f"f.mat:{name}"), matrix.astype(float), strict=True)
        assert_array_equal(read_view(f"f.mat:{name}", items="columns"), matrix.T)
    for source in ("f.mat", "f.mat:Z"):
        with pytest.raises(ValueError, match=r"X \(5 x 3 double\)"):
            read_view(source)
    with pytest.raises(ValueError, match=r"5 items where 3 .*items='columns'"):
        read_view("f.mat:X", n_items=3)


def test_a_cell_of_views(save_mat):
    save_mat(C=cell(X.T, X.T[:2], X.T[:1]), one=cell(X))
    for view, width in zip(read_views("f.mat:C", items="columns"), (3, 2, 1), strict=True):
        assert_array_equal(view, X[:, :width])
    assert_array_equal(read_view("f.mat:C{2}"), X.T[:2])
    assert_array_equal(read_view("f.mat:one"), X)
    with pytest.raises(ValueError, match="items='columns'"):
        read_views("f.mat:C")
    with pytest.raises(ValueError, match="cell of 3 views"):
        read_view("f.mat:C")
    with pytest.raises(ValueError, match="members 1 to 3"):
        read_view("f.mat:C{0}")


def test_mat_labels_triplets_and_structs(save_mat):
    save_mat(
        y=np.array([[2.0, 1, 2]]),
        names=cell("cat", "horse"),
        tags=np.eye(2, 3) > 0,
        s={"X": X},
        T=np.array([[1.0, 2, 8], [5, 8, 1]]),
    )
    assert_array_equal(read_labels("f.mat:y"), np.array([2, 1, 2]), strict=True)
    assert read_labels("f.mat:names").tolist() == ["cat", "horse"]
    assert_array_equal(read_labels("f.mat:tags", items="columns"), np.eye(3, 2))
    triplets = read_triplets("f.mat:T", index_base=1, lengths=[5, 8])
    assert_array_equal(triplets.rows, [[0, 1, 7], [4, 7, 0]])
    with pytest.raises(TypeError, match=r"f\.mat:s is a MATLAB struct"):
        read_view("f.mat:s")


def test_a_cell_is_counted_down_its_columns(save_mat):
    grid = cell(X, 2 * X, 3 * X, 4 * X).reshape(2, 2)
    save_mat(C=grid, data={"X": grid})
    for name in ("C", "data.X"):
        assert_array_equal(read_view(f"f.mat:{name}{{2}}"), grid[1, 0])
        with pytest.raises(ValueError, match=r"cell of shape \(2, 2\)"):
            read_views(f"f.mat:{name}")


def test_sparse_stays_sparse():
    tags = sparse.csc_array(np.maximum(X, 0))
    io.savemat("old.mat", {"tags": tags})
    sparse.save_npz("f.npz", tags)
    hdf5storage.savemat("new.mat", {"other": X})
    with h5py.File("new.mat", "a") as file:
        group = file.create_group("tags")
        group.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=5)
        group.update(data=tags.data, ir=tags.indices, jc=tags.indptr)
    for source in ("old.mat", "new.mat:tags", "f.npz"):
        assert_array_equal(read_view(source).toarray(), tags.toarray())


def test_numpy_files_and_no_pickle():
    np.save("f.npy", X)
    np.savez_compressed("f.npz", X=X, y=["a", "b"], objects=cell(X))
    assert_array_equal(read_views(["f.npy", "f.npz:X"]), [X, X])
    assert read_labels("f.npz:y").tolist() == ["a", "b"]
    with pytest.raises(ValueError, match=r"X \(5 x 3 float64\)"):
        read_view("f.npz")
    with pytest.raises(ValueError, match="pickled"):
        read_view("f.npz:objects")


@pytest.mark.parametrize("name", ["f.mat", "f.npy", "f.npz"])
@pytest.mark.parametrize("contents", [b"", b"not data" * 40, b"version https://git-lfs.github.com"])
def test_foreign_files_are_named(name, contents):
    with pytest.raises(ValueError, match=f"cannot read {name}.*{'LFS' * (b'lfs' in contents)}"):
        read_view(write(contents, name))


def test_declared_sizes_are_refused_before_reading():
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    with open("f.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
    with zipfile.ZipFile("f.npz", "w") as archive:
        archive.write("f.npy")
    hdf5storage.savemat("f.mat", {"C": cell(X)})
    with h5py.File("f.mat", "a") as file:
        file["C"][0, 0] = file.create_dataset("X", header["shape"], "f8", chunks=(9, 9)).ref
        file["X"].attrs["MATLAB_class"] = np.bytes_("double")
    for source in ("f.npy", "f.npz", "f.mat:X", "f.mat:C"):
        with pytest.raises(TooLargeError, match=r"8,000\.0 GB"):
            read_view(source)


def test_limits_on_old_mat_and_text(monkeypatch):
    monkeypatch.setattr(binary, "MAX_ENTRIES", 10)
    monkeypatch.setattr(delimited, "MAX_BYTES", 10)
    io.savemat("f.mat", {"X": X, "C": cell(X, X)}, do_compression=True)
    for source in ("f.mat:X", "f.mat:C", write("1.5,2\n" * 5)):
        with pytest.raises(TooLargeError):
            read_views(source)


def test_one_table_saved_four_ways():
    frame = pd.DataFrame(X)
    for encoding in ("utf-8", "utf-8-sig"):
        frame.to_csv("f.csv", header=False, index=False, encoding=encoding)
        assert_array_equal(read_view("f.csv"), X, strict=True)
    frame.to_csv("f.csv", index=False)
    with pytest.raises(ValueError, match=r"may be a header.*header=True.*header=False"):
        read_view("f.csv")
    assert_array_equal(read_view("f.csv", header=True), X)
    frame.to_csv("f.csv")
    assert_array_equal(read_view("f.csv"), X)
    frame.to_csv("f.csv", header=False)
    with pytest.raises(ValueError, match="index_column=True"):
        read_view("f.csv")
    assert_array_equal(read_view("f.csv", index_column=True), X)


@pytest.mark.parametrize(
    ("contents", "options"),
    [
        ("a,b\n1.5,2\n3,-4\n", {}),
        ('\r\n"a"; "b";\r\n1.5; 2;\r\n\r\n3; -4;\r\n;;\r\n', {}),
        ("a\tb\r1.5\t2\r3\t-4", {}),
        ("# a,b\n15e-1,+2\n3.,\N{MINUS SIGN}4\n", {}),
        ("a;b\n1,5;2\n3;-4\n", {"decimal": ","}),
        ("Title\n\na,b\n1.5,2\n3,-4\n", {"skip_rows": 2}),
        ("a,b\nx,1.5,2\ny,3,-4\n", {"index_column": True}),
        ("a,1.5,3\nb,2,-4\n", {"index_column": True, "items": "columns"}),
        ("a,b\n1.5,2\n3,-4\n".encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_forms_of_one_table(contents, options):
    assert read_view(write(contents), **options).to_dict("list") == {"a": [1.5, 3], "b": [2, -4]}


def test_text_aligned_with_spaces():
    assert_array_equal(read_view(write("  1.5   2\n -3.0   4 \n", "f.txt")), [[1.5, 2], [-3, 4]])


@pytest.mark.parametrize(
    ("reader", "contents", "message"),
    [
        (read_view, "", "is empty"),
        (read_view, "a,b\n", "no data"),
        (read_view, "a,b\n1,x\n", r"'x' on line 2, column 2 \('b'\)"),
        (read_view, "5,1_0\n", "'1_0' on line 1"),
        (read_view, "nan,NA\n5,2\n", "'nan' on line 1"),
        (read_view, "5,oops\n5,2\n", "'oops' on line 1.*header=True"),
        (read_view, ",2\n5,3\n", "an empty cell on line 1"),
        (read_view, "a,b,c\n5,3,\n2,1,\n", r"empty cell on line 2, column 3 \('c'\).*drop='c'"),
        (read_labels, "class\n1\nNA\n2\n1\n2\n", "missing label on line 3"),
        (read_view, "5,2\n,\n3,4\n", "empty cell on line 2"),
        (read_view, "5,2\n3\n3,4\n", "empty cell on line 2, column 2"),
        (read_view, "1,5;2,5\n3,5;4,5\n", "decimal=','"),
        (read_view, "1.5|2.5\n3.5|4.5\n", "name their delimiter"),
        (read_view, "Title\n\na,b\n1,2\n", "skip_rows=2"),
        (read_view, "name,b\nx,1\nx,2\n", "repeats 'x'.*index_column=True"),
        (read_view, "leaf,400,550\nx,0.5,0.2\ny,0.1,0.3\n", "may be a header"),
        (read_view, "a,b\n5%,1\n7%,2\n", "'5%' on line 2"),
        (read_view, "a;b\n1,5;1\n2,5;2\n", "decimal=','"),
        (read_view, "a,b\n1.5,1\noops,2\n2.5,7\n", "'oops' on line 3"),
        (read_view, "id,a\ns1,1\n,2\n", "no name for the item on line 3"),
        (read_view, "a,b\n5,2\n3,4,7\n1,1\n", "line 3 .* has 3 values"),
        (read_view, "a,b\n" + "5,2\n" * 99 + "3,4,7,8\n", "line 101 .* has 4 values"),
        (read_view, 'id,a\n"s1,1\ns2,2\n"s3,3\n', "misplaced quote on line 2"),
        (read_view, 'a,b\n"1,2\n3,4\n', "quote"),
        (read_view, "é,b\n1,2\n".encode("cp1252"), "encoding="),
        (read_labels, "pet\ncat\ndog\ncat\n", "may be a header"),
        (read_labels, "1\n\n2\n", "missing label on line 2"),
        (read_labels, "cat\nNA\ncat\n", "missing label"),
        (read_labels, "1\n2\n1\nTotal\n", "'Total' on line 4"),
        (read_labels, "1.1\n1.10\n", "spell them alike"),
        (read_labels, "item,class\n7,1\n9,2\n", "column='NAME'"),
        (read_triplets, "1,2,3\n4,5,6\n", "index_base=1"),
        (read_triplets, "0,1,2\n4,5,6\n", "may be a header"),
        (read_triplets, "0,2,1\n4,1.5,6\n", "1.5 on line 2"),
        (read_triplets, "0,2,-1\n", "-1 on line 1"),
        (read_triplets, "0,0,2,1\n1,4,5,6\n", "index_column=True"),
        (read_triplets, "0,0\n2,1\n4,5\n", "items='columns'"),
    ],
)
def test_doubtful_text_gets_its_cause(reader, contents, message):
    with pytest.raises(ValueError, match=message):
        reader(write(contents))


@pytest.mark.parametrize(
    ("contents", "options", "expected"),
    [
        ("0\n1\n0\n", {}, [0, 1, 0]),
        ("0,1,0\n", {}, [0, 1, 0]),
        ("class\n2.0\n1.0\n", {}, [2, 1]),
        ("cat\nsea\xa0lion \ncat\n", {}, ["cat", "sea lion", "cat"]),
        ("label\ncat\ndog\n", {"header": True}, ["cat", "dog"]),
        ("label\ncat\ndog\n", {}, ["cat", "dog"]),
        ("id,pet\ns1,cat\ns2,dog\n", {}, ["cat", "dog"]),
        ("True\nFalse\nTrue\n", {}, ["True", "False", "True"]),
        ("id,y\ns1,007\ns2,7\n", {"as_text": True}, ["007", "7"]),
        ("7\nA\nA\n", {}, ["7", "A", "A"]),
        ("file,class\nx.png,cat\ny.png,dog\n", {"column": "class"}, ["cat", "dog"]),
        ("a,b\n1,1\n0,0\n", {}, [[1, 1], [0, 0]]),
    ],
)
def test_text_labels(contents, options, expected):
    assert read_labels(write(contents), **options).tolist() == expected


def test_a_count_that_is_off_by_one_suggests_the_header():
    with pytest.raises(ValueError, match=r"3 items where 2 .*header=True"):
        read_labels(write("0\n1\n2\n"), n_items=2)


def test_triplet_headings_give_the_order_of_the_columns():
    assert read_triplets(write("Far,anchor,near\n7,0,3\n")).rows.tolist() == [[0, 3, 7]]


def test_indices_are_checked_against_their_own_views():
    source = write("i,j,k\n5,8,1\n1,2,3\n")
    with pytest.raises(ValueError, match=r"index 5 on line 2.*index_base=1"):
        read_triplets(source, index_base=0, lengths=[5, 8])
    with pytest.raises(ValueError, match="index 8 on line 2"):
        read_triplets(source, index_base=1, lengths=[8, 5])
    through = read_triplets(source, index_base=1, views=None, lengths=[5, 8])
    assert (through.rows[0].tolist(), through.views[0].tolist()) == ([4, 2, 0], [0, 1, 0])
    assert_array_equal(read_pairs(write("0,0\n1,1\n2,2\n")).rows, [[0, 0], [1, 1], [2, 2]])
    with pytest.raises(ValueError, match="index_base=0"):
        read_pairs("f.csv", index_base=1)


def test_class_names_that_look_alike(tmp_path):
    path = tmp_path / "y.csv"
    path.write_text("caf\u00e9\ncafe\u0301\na\nA\n", encoding="utf-8")
    assert read_labels(path, header=False).tolist() == ["caf\u00e9", "caf\u00e9", "a", "A"]
    for other in ("Fine art", "fine art.", "fine\tart", "\uff46ine art"):
        path.write_text(f'fine art\nfine art\n"{other}"\n', encoding="utf-8")
        with pytest.raises(ValueError, match=r"has both 'fine art' and .*as_text=True"):
            read_labels(path)
        assert read_labels(path, as_text=True)[2] == other
