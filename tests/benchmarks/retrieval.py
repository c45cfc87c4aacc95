"""Time mAP against a plain argsort of every ranking, and measure its peak memory."""

import time
import tracemalloc

import numpy as np

from rpsa_cvx.metrics import mean_average_precision


def plain_sort(queries, gallery, query_labels, gallery_labels):
    """Cosine mAP with ties ignored."""
    gallery = gallery / np.linalg.norm(gallery, axis=1, keepdims=True)
    scores = []
    for query, label in zip(queries, query_labels, strict=True):
        ranks = 1 + np.flatnonzero(gallery_labels[np.argsort(-(gallery @ query))] == label)
        scores.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
    return np.mean(scores)


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def main():
    rng = np.random.default_rng(0)
    for n, m, n_classes, width in [
        (693, 693, 10, 10),
        (20_000, 100_000, 20_000, 32),
        (100_000, 20_000, 20_000, 32),
    ]:
        queries, gallery = rng.normal(size=(n, width)), rng.normal(size=(m, width))
        query_labels, gallery_labels = np.arange(n) % n_classes, np.arange(m) % n_classes
        ours = seconds(mean_average_precision, queries, gallery, query_labels, gallery_labels)
        sample = queries[:693], gallery, query_labels[:693], gallery_labels
        plain = seconds(plain_sort, *sample) * n / 693
        tracemalloc.start()
        mean_average_precision(*sample)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(
            f"{n} x {m}: {ours:.3f} s, {plain / ours:.1f} times the speed of a plain sort; "
            f"peak {peak:.0f} MB (the sort and the peak are measured on 693 queries)"
        )


if __name__ == "__main__":
    main()
