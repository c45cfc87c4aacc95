"""The real problems that the benchmarks and the real-data tests share."""

import numpy as np

from rpsa_cvx import AllTriplets, Pairs, RPSAProblem, datasets
from rpsa_cvx.data.supervision import attribute_triplets, neighbor_pairs, neighbor_triplets

# Preprocessing, gamma2, the weight of each triplet type, and the optimum (certified to 2e-7).
WIKIPEDIA = {
    "trivial": (None, 100, (1, 1, 1, 1), 1_034_076.9),
    "image-weighted": (None, 100, (20, 1, 1, 1), 5_084_840.5),
    "text-weighted": (None, 100, (1, 20, 1, 1), 4_532_537.6),
    "centred": ("center", 100, (1, 20, 1, 1), 4_982_874.6),
    "standardised": ("standardize", 1, (1, 1, 1, 1), 946_168.7),
}


def preprocess(views, how):
    if how is None:
        return list(views)
    centred = [X - X.mean(axis=0) for X in views]
    if how == "center":
        return centred
    return [X / np.where(X.any(axis=0), X.std(axis=0), 1) / np.sqrt(X.shape[1]) for X in centred]


def paired(n):
    return Pairs(np.column_stack([np.arange(n), np.arange(n)]))


def wikipedia_rows(how):
    data = datasets.load_wikipedia()
    views, y = data.subset(data.train)
    return preprocess(views.arrays, how), y


def wikipedia(case):
    how, gamma2, weights, _ = WIKIPEDIA[case]
    views, y = wikipedia_rows(how)
    triplets = neighbor_triplets(views, y, (119, 119, 119, 119), weights)
    return RPSAProblem(views, triplets, paired(len(y)), gamma1=1, gamma2=gamma2)


def all_wikipedia():
    views, y = wikipedia_rows("standardize")
    return RPSAProblem(views, AllTriplets([y, y]), paired(len(y)), gamma1=1e-6, gamma2=0.01)


def mfeat(names, how, per_class=100, structure=(99, 99, 99, 99), pairs=(0, 5, 5), gamma2=10):
    """By default the settings of section 5.3."""
    data = datasets.load_mfeat()
    views, y = data.subset(data.split(per_class, 0)[0], names)
    views = preprocess(views.arrays, how)
    triplets = neighbor_triplets(views, y, structure)
    return RPSAProblem(views, triplets, neighbor_pairs(views, y, pairs), 1, gamma2)


def pubfig(with_pairs):
    """Section 5.6. The attribute view holds the 11 unit codes, then each image's own code."""
    data = datasets.load_pubfig()
    (images, codes), n = data.subset(data.train)[0].arrays, len(data.train)
    triplets = attribute_triplets(data.extras["strengths"][data.train])
    pairs = Pairs(np.column_stack([np.arange(n), 11 + np.arange(n)])) if with_pairs else None
    return RPSAProblem([images, np.vstack([np.eye(11), codes])], triplets, pairs, 1, 100)


def reuters():
    """Half of the documents in two languages, as sparse word counts."""
    data = datasets.load_reuters()
    views, y = data.subset(data.split(100, 0)[0], [0, 1])
    return RPSAProblem(views, neighbor_triplets(views, y, (5, 5, 5, 5)), paired(len(y)), 1, 1)


def faces():
    """Two poses, 3840 pixels each in [0, 1], against every other subject's images."""
    views, y = datasets.load_cmu_faces().subset(slice(None), [0, 1])
    views = [X / X.max() for X in views.arrays]
    return RPSAProblem(views, neighbor_triplets(views, y, (100, 100, 0, 0)), paired(len(y)), 1, 10)


def captions():
    """20,000 images, each its own class, with five captions apiece."""
    rng = np.random.default_rng(0)
    content = rng.normal(size=(20_000, 32))
    y = [np.arange(20_000), np.repeat(np.arange(20_000), 5)]
    views = [content[items] @ rng.normal(size=(32, 512)) for items in y]
    for X in views:
        X += 16 * rng.standard_normal(X.shape, dtype=np.float32)
    return views, y
