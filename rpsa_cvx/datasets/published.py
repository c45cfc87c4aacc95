"""The papers' data sets, and two that stand in for those which are not public."""

from io import BytesIO
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse
from scipy.io import loadmat

from rpsa_cvx._utils.checks import IntArray
from rpsa_cvx.datasets import sources
from rpsa_cvx.datasets.dataset import Dataset

_POSES = ("left", "straight", "right", "up")
_FACE_SHAPE = (60, 64)


def load_wikipedia() -> Dataset:
    """Return 2866 Wikipedia articles in 10 classes, with the published split of 2173 and 693.

    The views are ``"image"`` (128 SIFT bins) and ``"text"`` (10 LDA topics). Rows sum to 1.
    """
    files = {name: sources.WIKIPEDIA.fetch(name, sha) for name, sha in sources.WIKIPEDIA_FILES}
    features = _variables(files["raw_features.mat"])
    train, test = (
        _from_one(np.loadtxt(BytesIO(files[f"{part}set_txt_img_cat.list"]), usecols=2))
        for part in ("train", "test")
    )
    return Dataset(
        "wikipedia",
        {
            name: np.vstack([features[f"{letter}_tr"], features[f"{letter}_te"]], dtype=float)
            for name, letter in (("image", "I"), ("text", "T"))
        },
        np.concatenate([train, test]),
        tuple(files["categories.list"].decode().split()),
        "Rasiwasia et al., ACM Multimedia 2010",
        train=np.arange(len(train)),
        test=len(train) + np.arange(len(test)),
    )


def load_mfeat() -> Dataset:
    """Return 2000 handwritten digits in six views: unscaled, sorted by class, with duplicates.

    The views are ``"pix"`` (240), ``"fou"`` (76), ``"fac"`` (216), ``"zer"`` (47), ``"kar"`` (64)
    and ``"mor"`` (6).
    """
    data = _variables(sources.MFEAT.fetch(*sources.MFEAT_FILE))
    names = ("pix", "fou", "fac", "zer", "kar", "mor")
    return Dataset(
        "mfeat",
        {name: view.astype(float) for name, view in zip(names, data["X"], strict=True)},
        _from_one(data["Y"]),
        tuple("0123456789"),
        "van Breukelen et al., Kybernetika 1998 (UCI Multiple Features)",
    )


def load_pubfig() -> Dataset:
    """Return 772 faces of 8 people with 11 attributes, and the published split of 241 and 531.

    The views are ``"image"`` (542 features) and ``"attributes"`` (the person's 0/1 code; two
    people share one). ``extras`` holds ``"attribute_names"``, the ``"codes"`` of shape (8, 11),
    and ``"strengths"`` of shape (772, 11): the rank of the face's person in each attribute,
    higher for stronger, with ties.
    """
    data = _variables(sources.PUBFIG.fetch(*sources.PUBFIG_FILE))
    y, codes = _from_one(data["class_labels"]), data["binary_predicates"].astype(float)
    return Dataset(
        "pubfig",
        {"image": data["feat"].astype(float), "attributes": codes[y]},
        y,
        tuple(data["class_names"]),
        "Parikh and Grauman, ICCV 2011; images from Kumar et al., ICCV 2009",
        train=np.flatnonzero(data["used_for_training"]),
        test=np.flatnonzero(data["used_for_training"] == 0),
        extras={
            "attribute_names": tuple(data["attribute_names"]),
            "codes": codes,
            "strengths": data["relative_ordering"].T[y].astype(float),
        },
    )


def load_cmu_faces() -> Dataset:
    """Return faces of 20 subjects with one view per pose: left, straight, right and up.

    An item is a subject with one expression and with or without sunglasses, photographed in all
    four poses; a view holds 60 x 64 raw grey levels. ``extras`` has each item's ``"expression"``
    and ``"eyes"``. It also has all 624 ``"images"``, with ``"image_subject"`` and ``"image_pose"``,
    including those that lack a pose. Nothing is cropped, so the background gives identity away.
    """
    subjects = tuple(sources.FACES_BY_SUBJECT)
    looks = list(product(("angry", "happy", "neutral", "sad"), ("open", "sunglasses")))
    images = {}
    for subject, sha256 in sources.FACES_BY_SUBJECT.items():
        shots = [(subject, pose, *look) for pose in sorted(_POSES) for look in looks]
        shots = [shot for shot in shots if "_".join(shot) not in sources.FACES_ABSENT]
        names = [f"{subject}/{'_'.join(shot)}_2.pgm" for shot in shots]
        for shot, pgm in zip(shots, sources.FACES.fetch_all(names, sha256), strict=True):
            # A binary PGM ends with its pixels; image libraries would rescale each by its maximum.
            images[shot] = np.frombuffer(pgm[-np.prod(_FACE_SHAPE) :], np.uint8).astype(float)
    items = [
        (subject, *look)
        for subject, look in product(subjects, looks)
        if all((subject, pose, *look) in images for pose in _POSES)
    ]
    who, expression, eyes = np.array(items).T
    return Dataset(
        "cmu_faces",
        {pose: np.array([images[s, pose, e, g] for s, e, g in items]) for pose in _POSES},
        np.array([subjects.index(subject) for subject in who]),
        subjects,
        "Mitchell, Machine Learning, 1997 (CMU Face Images)",
        extras={
            "expression": expression,
            "eyes": eyes,
            "images": np.reshape(list(images.values()), (-1, *_FACE_SHAPE)),
            "image_subject": np.searchsorted(subjects, [shot[0] for shot in images]),
            "image_pose": np.array([shot[1] for shot in images]),
        },
    )


def load_reuters() -> Dataset:
    """Return 1200 news stories in 6 classes and five languages, as sparse views of 2000 words.

    The file names neither, so the views are ``"language_1"`` to ``"language_5"``.
    """
    data = _variables(sources.REUTERS.fetch(*sources.REUTERS_FILE))
    return Dataset(
        "reuters",
        {f"language_{v}": sparse.csr_array(X, dtype=float) for v, X in enumerate(data["X"], 1)},
        _from_one(data["y"]),
        tuple("123456"),
        "Amini, Usunier and Goutte, NIPS 2009",
    )


def _variables(contents: bytes) -> dict[str, Any]:
    return loadmat(BytesIO(contents), squeeze_me=True)


def _from_one(classes: Any) -> IntArray:
    return classes.astype(np.int64) - 1
