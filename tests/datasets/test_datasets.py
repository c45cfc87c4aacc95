import hashlib
import threading
from dataclasses import FrozenInstanceError
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from rpsa_cvx import datasets, metrics
from rpsa_cvx.datasets import download

SOURCE = download.Source("set", "owner/repository", "0123", "a folder/")
FILES = {"s/one.bin": b"first", "s/two.bin": b"second"}
SHA256 = hashlib.sha256(b"firstsecond").hexdigest()


@pytest.fixture
def remote(tmp_path, monkeypatch):
    """The folder that a loopback server publishes. Downloads are cached in tmp_path / "cache"."""
    folder = tmp_path / "remote/owner/repository/0123/a folder"
    (folder / "s").mkdir(parents=True)
    for name, contents in FILES.items():
        (folder / name).write_bytes(contents)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "remote")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(download, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(download.pooch, "os_cache", lambda name: tmp_path / "cache")
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("RPSA_CVX_DATA", raising=False)
        yield folder
        server.shutdown()


def test_files_are_downloaded_once(remote):
    assert SOURCE.fetch_all(list(FILES), SHA256) == list(FILES.values())
    for name in FILES:
        (remote / name).unlink()
    assert SOURCE.fetch_all(list(FILES), SHA256) == list(FILES.values())


def test_a_request_that_fails_once_is_repeated(remote, monkeypatch):
    serve, asked = SimpleHTTPRequestHandler.do_GET, []

    def fail_at_first(handler):
        asked.append(handler.path)
        return serve(handler) if asked.count(handler.path) > 1 else handler.send_error(503)

    monkeypatch.setattr(SimpleHTTPRequestHandler, "do_GET", fail_at_first)
    assert SOURCE.fetch_all(list(FILES), SHA256) == list(FILES.values())
    assert len(asked) == 4


def test_a_wrong_download_is_refused_and_not_kept(remote, tmp_path):
    (remote / "s/two.bin").write_bytes(b"other")
    with pytest.raises(ValueError, match=f"not as published.*{SHA256}"):
        SOURCE.fetch_all(list(FILES), SHA256)
    assert not list((tmp_path / "cache").rglob("*.bin"))
    (remote / "s/two.bin").write_bytes(b"second")
    assert SOURCE.fetch_all(list(FILES), SHA256) == list(FILES.values())


def test_a_failed_download_says_which_file_to_put_where(remote):
    with pytest.raises(OSError, match=r"data/handwritten\.mat .*mfeat/handwritten\.mat.*RPSA_CVX"):
        datasets.load_mfeat()


def test_the_users_folder_is_verified_and_never_changed(remote, tmp_path, monkeypatch):
    monkeypatch.setenv("RPSA_CVX_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match=r"one\.bin is missing: save .*a%20folder"):
        SOURCE.fetch("s/one.bin", SHA256)
    (tmp_path / "set").mkdir()
    (tmp_path / "set/mine").write_bytes(b"edited")
    with pytest.raises(ValueError, match="not as published"):
        SOURCE.fetch("mine", SHA256)
    assert (tmp_path / "set/mine").read_bytes() == b"edited"


def test_the_digits_halves_make_the_images():
    digits = datasets.load_digits()
    halves = [view.reshape(-1, 8, 4) for view in digits.views.values()]
    assert_array_equal(np.concatenate(halves, axis=2), digits.extras["images"])
    with pytest.raises(FrozenInstanceError):
        digits.y = None


def test_subset_picks_rows_and_views():
    toy = datasets.make_toy()
    views, y = toy.subset([45, 3], ["b", 0])
    assert views.names == ("b", "a")
    assert_array_equal(views.view("b"), toy.views["b"][[45, 3]])
    assert_array_equal(y, [2, 0])
    with pytest.raises(ValueError, match="'a', 'b', got 'c'"):
        toy.subset(views=["c"])
    with pytest.raises(ValueError, match="no published split"):
        toy.subset(toy.train)


@pytest.mark.parametrize("size", [5, 0.25])
def test_split_is_seeded_and_per_class(size):
    toy = datasets.make_toy()
    train, test = toy.split(size, random_state=1)
    assert_array_equal(np.bincount(toy.y[train]), [5, 5, 5])
    assert_array_equal(np.sort(np.concatenate([train, test])), np.arange(60))
    assert_array_equal(train, toy.split(size, random_state=1)[0])
    assert set(train) != set(toy.split(size, random_state=2)[0])
    with pytest.raises(ValueError, match="20 of the 20 items of class 'class 0'"):
        toy.split(4 * size)


@pytest.mark.parametrize(("layout", "low", "high"), [("blobs", 0.99, 1), ("rings", 0, 0.6)])
def test_a_linear_map_aligns_the_blobs_but_not_the_rings(layout, low, high):
    toy = datasets.make_toy(layout=layout)
    (a, b), y = toy.views.values(), toy.y
    assert metrics.mean_average_precision(b, a, y, y) < 0.5
    assert low <= metrics.mean_average_precision(b, a @ np.linalg.lstsq(a, b)[0], y, y) <= high


def test_toy_options():
    plain, padded = datasets.make_toy(), datasets.make_toy(n_nuisance=4)
    assert_array_equal(padded.views["b"][:, :2], plain.views["b"])
    a, b = datasets.make_toy(rotation=90, stretch=2, noise=0).views.values()
    assert_allclose(b, np.column_stack([-a[:, 1], 2 * a[:, 0]]), atol=1e-12)


@pytest.mark.parametrize(
    ("name", "n", "widths", "n_classes", "n_train"),
    [
        ("wikipedia", 2866, [128, 10], 10, 2173),
        ("mfeat", 2000, [240, 76, 216, 47, 64, 6], 10, None),
        ("pubfig", 772, [542, 11], 8, 241),
        ("cmu_faces", 145, [3840] * 4, 20, None),
        ("reuters", 1200, [2000] * 5, 6, None),
    ],
)
def test_published_sets(real_data, name, n, widths, n_classes, n_train):
    data = getattr(datasets, f"load_{name}")()
    assert [view.shape for view in data.views.values()] == [(n, width) for width in widths]
    for view in data.views.values():
        assert view.dtype == np.float64
        assert sparse.issparse(view) == (name == "reuters")
    assert_array_equal(np.unique(data.y), np.arange(n_classes))
    assert len(data.class_names) == n_classes
    if n_train:
        assert (len(data.train), len(np.union1d(data.train, data.test))) == (n_train, n)
    views, y = data.subset(slice(None, None, 2))
    X = views.arrays[-1]
    result = metrics.evaluate_retrieval(X, X, y, y, exclude_self=True)
    assert result.mean_average_precision > 1.2 * result.chance  # labels line up with rows


def test_what_is_particular_to_pubfig_and_the_faces(real_data):
    pubfig, faces = datasets.load_pubfig(), datasets.load_cmu_faces()
    assert len(np.unique(pubfig.extras["codes"], axis=0)) == 7
    male = pubfig.extras["strengths"][:, pubfig.extras["attribute_names"].index("Male")]
    assert pubfig.class_names[pubfig.y[male.argmax()]] == "CliveOwen"
    assert faces.extras["images"].shape == (624, 60, 64)
    first_up = faces.extras["images"][faces.extras["image_pose"] == "up"][0]
    assert_array_equal(faces.views["up"][0], first_up.ravel())


def test_cufs_pairs_photographs_with_their_sketches(real_data):
    cufs = datasets.load_cufs()
    assert (len(cufs.train), len(cufs.test), cufs.extras["shape"]) == (88, 100, (50, 40))
    photos, sketches = (X - X.mean(axis=0) for X in cufs.views.values())
    assert metrics.recognition_rate(sketches, photos, cufs.y, cufs.y) > 0.5


def test_zappos_features_agree_with_the_judgements(real_data):
    zappos = datasets.load_zappos()
    shoes, triplets = zappos.views["shoe"], zappos.extras["triplets"]
    assert (shoes.shape, len(triplets)) == ((85, 4096), 283_770)
    assert shoes[:, [0, -1]].max() < shoes.max() < 100  # no two numbers stayed joined
    assert metrics.triplet_accuracy([shoes], triplets[::50], "cosine") > 0.65


@pytest.mark.parametrize(("captions", "each"), [(False, 1), (True, 5)])
def test_multi30k(real_data, captions, each):
    data = datasets.load_multi30k(captions)
    assert (len(data.train), len(data.test)) == (29_000 * each, 1_000 * each)
    assert set(np.bincount(data.y)) == {each}
    assert not np.intersect1d(data.y[data.train], data.y[data.test]).size
    assert all(sparse.issparse(X) and X.shape[0] == len(data) for X in data.views.values())
    english, german = data.extras["sentences"].values()
    dogs = {data.y[row] for row in data.test if "Hund" in german[row]}
    rows = data.test[np.isin(data.y[data.test], list(dogs))]
    assert np.mean(["dog" in english[row].lower() for row in rows]) > 0.8
