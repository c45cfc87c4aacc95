"""Adapt an English sentence encoder so that German sentences find their English translations.

Needs: pip install sentence-transformers
"""

import time

from infonce import train_heads
from sentence_transformers import SentenceTransformer

from rpsa_cvx import SupervisedRPSA, baselines, datasets, metrics

data = datasets.load_multi30k()
encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
views = [encoder.encode(list(sentences)) for sentences in data.extras["sentences"].values()]
train, test = ([X[rows] for X in views] for rows in (data.train, data.test))


def with_infonce():
    return [
        X @ weight.T + bias for X, (weight, bias) in zip(test, train_heads(*train), strict=True)
    ]


softmax = SupervisedRPSA(loss="softmax", coordinates="canonical")
methods = {
    "no adapter": lambda: test,
    "coordinates alone": lambda: (
        baselines.NoLearning(coordinates="canonical").fit(train).transform(test)
    ),
    "RPSA, softmax": lambda: softmax.fit(train).transform(test),
    "InfoNCE": with_infonce,
}
for name, embed in methods.items():
    began = time.perf_counter()
    english, german = embed()
    seconds, found = time.perf_counter() - began, metrics.rank_measures(german, english)
    print(f"{name}: {seconds:.0f} s,", *(f"{key} {value:.3f}" for key, value in found.items()))
print(softmax.solution_)
