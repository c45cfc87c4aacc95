"""Data sets without classes: plain pairs, and triplets that people judged."""

import gzip
import re
from io import BytesIO, StringIO
from itertools import chain
from zipfile import ZipFile

import numpy as np
from PIL import Image
from scipy import sparse

from rpsa_cvx._utils.checks import Array, check_count
from rpsa_cvx.data.triplets import Triplets
from rpsa_cvx.datasets import sources
from rpsa_cvx.datasets.dataset import Dataset

_LANGUAGES = {"english": "en", "german": "de"}
_N_CAPTIONS = 5
_SHOE_FEATURES = 4096


def load_cufs(shrink: int = 5) -> Dataset:
    """Return a photograph and a sketch of 188 students, with the published split of 88 and 100.

    The views are ``"photo"`` and ``"sketch"``, in grey levels from 0 to 255. Each pixel is the
    mean of ``shrink`` x ``shrink`` of the original 250 x 200, and ``extras["shape"]`` is the
    shape that results. ``y`` numbers the students.
    """
    check_count(shrink, "shrink")

    def images(kind: str) -> Array:
        files = []
        for part, size in sources.CUFS_SIZES.items():
            names = [f"CUHK_student_{part}/{kind}/{n:02}.png" for n in range(size)]
            files += sources.CUFS.fetch_all(names, sources.CUFS_FOLDERS[part, kind])
        grey = (Image.open(BytesIO(file)).convert("L").convert("F") for file in files)
        return np.array([image.reduce(shrink) for image in grey], dtype=float)

    photos, sketches = images("photos"), images("sketches")
    y, n_train = np.arange(len(photos)), sources.CUFS_SIZES["train"]
    return Dataset(
        "cufs",
        {"photo": photos.reshape(len(y), -1), "sketch": sketches.reshape(len(y), -1)},
        y,
        tuple(map(str, y)),
        "Wang and Tang, TPAMI 2009",
        train=y[:n_train],
        test=y[n_train:],
        extras={"shape": photos.shape[1:]},
    )


def load_zappos() -> Dataset:
    """Return 85 shoes, and 283,770 judgements of which of two shoes is more like a third.

    The one view, ``"shoe"``, holds 4096 features from a convolutional network. The judgements are
    ``extras["triplets"]``. They cover nearly every triplet, so test on shoes that were held out.
    """

    def text(name: str) -> str:
        archive = sources.ZAPPOS.fetch(f"{name}.zip", sources.ZAPPOS_FILES[name])
        return ZipFile(BytesIO(archive)).read(name).decode()

    # The file has lost its line breaks: a shoe's last number runs into the next shoe's first,
    # which has one digit before its point.
    numbers = re.sub(r"(\.\d+)(\d\.)", r"\1,\2", text("cnn_feats.csv"))
    features = np.array(numbers.split(","), dtype=float).reshape(-1, _SHOE_FEATURES)
    rows = np.loadtxt(StringIO(text("deconflicted_triplets.csv")), dtype=int, delimiter=",")
    y = np.arange(len(features))
    return Dataset(
        "zappos",
        {"shoe": features},
        y,
        tuple(map(str, y)),
        "Heim et al., arXiv 1511.02254; judged by Mechanical Turk workers",
        extras={"triplets": Triplets(rows, views=(0, 0, 0))},
    )


def load_multi30k(captions: bool = False) -> Dataset:
    """Return descriptions of 31,014 images in English, with their German translations.

    The views ``"english"`` and ``"german"`` are sparse: sublinear TF-IDF of the words that are in
    two or more training sentences. The split is the 29,000 to train and the 1,000 of test 2016.
    ``extras`` holds the ``"sentences"`` of each view, and the 1,014 ``"validation"`` rows.

    Parameters
    ----------
    captions : bool
        Instead of translations, five independent captions of each training and test image in each
        language. ``y`` numbers the images, so it says which rows belong together.
    """
    from sklearn.feature_extraction.text import TfidfVectorizer  # slow to import

    source, checksums = sources.TRANSLATIONS, sources.TRANSLATION_FILES
    parts = {"train": ["train"], "validation": ["val"], "test": ["test_2016_flickr"]}
    if captions:
        source, checksums = sources.CAPTIONS, sources.CAPTION_FILES
        stems = {"train": "train", "test": "test_2016"}
        parts = {p: [f"{stem}.{k + 1}" for k in range(_N_CAPTIONS)] for p, stem in stems.items()}
    sentences = {}
    for view, code in _LANGUAGES.items():
        names = [f"{stem}.{code}.gz" for stem in chain(*parts.values())]
        files = source.fetch_all(names, checksums[code])
        lines = [gzip.decompress(file).decode().splitlines() for file in files]
        sentences[view] = tuple(chain(*lines))
    sizes = [len(own) for own in lines[:: len(parts["train"])]]  # the images of each part
    images = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    y = np.concatenate([np.tile(own, len(parts["train"])) for own in images])
    rows = {part: np.flatnonzero(np.isin(y, own)) for part, own in zip(parts, images, strict=True)}
    views = {}
    for view, own in sentences.items():
        words = TfidfVectorizer(sublinear_tf=True, min_df=2).fit(own[: len(rows["train"])])
        views[view] = sparse.csr_array(words.transform(own))
    return Dataset(
        "multi30k",
        views,
        y,
        tuple(map(str, range(sum(sizes)))),
        "Elliott et al., 2016",
        train=rows.pop("train"),
        test=rows.pop("test"),
        extras={"sentences": sentences, **rows},
    )
