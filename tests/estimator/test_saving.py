import json
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel

from rpsa_cvx import LCFS, RPSA, SupervisedRPSA, baselines, load_model, random_triplets
from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx.estimator import archive
from rpsa_cvx.lcfs.solvers.admm import ADMM
from rpsa_cvx.lcfs.solvers.irls import IRLS
from rpsa_cvx.rpsa.solvers.cutting_plane import CuttingPlane
from rpsa_cvx.rpsa.solvers.lbfgsb import LBFGSB
from rpsa_cvx.rpsa.solvers.proximal import Proximal
from tests.paired_data import paired_data

DATA = Path(__file__).parents[1] / "data"
(A, B), Y = paired_data()
VIEWS = {"image": pd.DataFrame(abs(A), columns=["é", "b", "c", "d", "e"]), "text": B}


@pytest.fixture
def path(tmp_path):
    LCFS().fit(VIEWS, Y).save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def rewrite(path, edit):
    with np.load(path) as saved:
        arrays = dict(saved)
    header = json.loads(arrays["header"].tobytes())
    edit(header, arrays)
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


@pytest.mark.parametrize(
    "model",
    [
        RPSA(2, solver=LBFGSB(), prior=np.eye(9), gamma1=np.float32(0.5)),
        SupervisedRPSA(kernel=["chi2", "rbf"], n_landmarks=10),
        SupervisedRPSA(triplets=(2, 2, 0, 0), solver=CuttingPlane(inner="alternating"), tol=0.01),
        SupervisedRPSA(triplets=300, solver=Proximal(), preprocessing=("center", None)),
        LCFS(2, solver=ADMM(), coupling="difference"),
        LCFS(solver=IRLS()),
        *(getattr(baselines, name)(2) for name in baselines.__all__),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_loaded_model_is_the_saved_one(model, tmp_path):
    supervision = {"triplets": random_triplets([Y, Y], 200)} if isinstance(model, RPSA) else {}
    model.fit(VIEWS, Y, **supervision).save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert type(loaded) is type(model)
    np.testing.assert_equal(loaded.get_params(), model.get_params())
    assert (loaded.view_names_, loaded.feature_names_) == (model.view_names_, model.feature_names_)
    for ours, theirs in zip(loaded.transform(VIEWS), model.transform(VIEWS), strict=True):
        assert ours.any()
        assert ours.tobytes() == theirs.tobytes()
    if hasattr(model, "solution_"):
        for name in {field.name for field in fields(model.solution_)} - {"dual_point"}:
            np.testing.assert_equal(getattr(loaded.solution_, name), getattr(model.solution_, name))
        assert loaded.solution_.history[-1].gap == model.solution_.history[-1].gap
        assert loaded.set_params(warm_start=True).fit(VIEWS, Y, **supervision).solution_.converged


@pytest.mark.parametrize("name", ["rpsa", "lcfs"])
def test_version_1_files_still_load(name):
    model = load_model(DATA / f"{name}_v1.npz")
    with np.load(DATA / "embeddings_v1.npz") as expected:
        for view in ("image", "text"):
            embedded = model.transform_view(expected[view], view)
            np.testing.assert_allclose(embedded, expected[f"{name}_{view}"], rtol=0, atol=1e-12)
    assert model.solution_.converged


@pytest.mark.parametrize("name", ["classes", "identity"])
def test_version_2_files_still_load(name):
    model = load_model(DATA / f"{name}_v2.npz")
    with np.load(DATA / "embeddings_v2.npz") as expected:
        embedded = model.transform_view(expected["rows"], 1)
        np.testing.assert_allclose(embedded, expected[name], rtol=0, atol=1e-12)
    assert repr(model.regularizer) == ("log_det + 0.1 * l1" if name == "classes" else "None")


def test_version_3_files_still_load():
    model = load_model(DATA / "learnt_margin_v3.npz")
    with np.load(DATA / "embeddings_v3.npz") as expected:
        embedded = model.transform_view(expected["rows"], 1)
        np.testing.assert_allclose(embedded, expected["embedded"], rtol=0, atol=1e-12)
        assert model.solution_.variables == {"rho": expected["rho"]}
    assert model.solution_.is_prepared


def test_a_failed_save_leaves_the_old_file_whole(path, monkeypatch):
    def disk_full(file, **arrays):
        file.write(b"half")
        raise OSError("no space left")

    before = path.read_bytes()
    monkeypatch.setattr(np, "savez", disk_full)
    with pytest.raises(OSError, match="no space"):
        LCFS(lambda1=1).fit(VIEWS, Y).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_what_cannot_be_saved(path):
    class Mine(LCFS):
        pass

    with pytest.raises(TypeError, match=r"cannot save model\.kernel\.1 = .*rbf_kernel"):
        LCFS(kernel=[None, rbf_kernel]).fit(VIEWS, Y).save(path)
    with pytest.raises(TypeError, match="cannot save model = Mine"):
        Mine().fit(VIEWS, Y).save(path)
    with pytest.raises(NotFittedError):
        LCFS().save(path)
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        load_model(path).save(path.parent / "missing" / "model.npz")


def test_truncated_and_foreign_files(path):
    whole = path.read_bytes()
    for contents in (b"", b"a,b\n1,2\n", whole[:100], whole[:-10]):
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="not a saved rpsa_cvx model"):
            load_model(path)
    for arrays in ({"X": A}, {"header": A}, {"header": np.frombuffer(b"{}", np.uint8)}):
        np.savez(path, **arrays)
        with pytest.raises(ValueError, match="not a saved rpsa_cvx model"):
            load_model(path)


def test_a_flipped_bit_is_noticed(path):
    numbers = load_model(path).feature_maps_[0].before.mean.tobytes()
    path.write_bytes(path.read_bytes().replace(numbers, bytes([numbers[0] ^ 1]) + numbers[1:]))
    with pytest.raises(ValueError, match="damaged"):
        load_model(path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda header, _: header.update(version=4), "version 4.*upgrade"),
        (lambda header, _: header["model"].update({"class": "Other"}), "unknown class 'Other'"),
        (lambda header, _: header["fitted"].update(transform=1), "not a fitted attribute"),
        (lambda header, _: header["fitted"].clear(), "no fitted estimator"),
        (lambda _, arrays: arrays.pop("axes_"), "damaged.*axes_"),
        (lambda _, arrays: arrays.update(axes_=np.array([None])), "damaged.*allow_pickle"),
    ],
)
def test_newer_and_altered_files(path, edit, message):
    rewrite(path, edit)
    with pytest.raises(ValueError, match=message):
        load_model(path)


@pytest.mark.parametrize(
    "model", [LCFS(2, kernel=["chi2", "rbf"]), baselines.GMLDA(2)], ids=["LCFS", "GMLDA"]
)
@pytest.mark.parametrize(
    "edit", [lambda a: a[:1], lambda a: a[..., :1], lambda a: a[None], lambda a: a * np.nan]
)
def test_any_array_that_was_cut_or_spoilt_is_refused(model, edit, path):
    model.fit(VIEWS, Y).save(path)
    whole = path.read_bytes()
    with np.load(path) as saved:
        names = [name for name in saved if name != "header"]
    assert len(names) >= 8
    for name in names:
        path.write_bytes(whole)
        rewrite(path, lambda _, arrays, name=name: arrays.update({name: edit(arrays[name])}))
        with pytest.raises(ValueError, match="damaged"):
            load_model(path)


def test_a_missing_attribute_is_refused(path):
    rewrite(path, lambda header, _: header["fitted"]["view_names_"]["tuple"].pop())
    with pytest.raises(ValueError, match="view_names_ has 1 entries for 2 views"):
        load_model(path)
    baselines.GMLDA().fit(VIEWS, Y).save(path)
    rewrite(path, lambda header, _: header["fitted"].pop("intercepts_"))
    with pytest.raises(ValueError, match=r"damaged.*intercepts_"):
        load_model(path)


def test_tuples_and_dicts_of_savable_classes(path):
    model = load_model(path)
    model.notes_ = {"solvers": (ADMM(), IRLS()), 3: [{"array": 1.5}]}
    model.save(path)
    assert load_model(path).notes_ == model.notes_


def test_the_size_limit(path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 100)
    with pytest.raises(TooLargeError, match="GB"):
        load_model(path)
