"""Choose SupervisedRPSA's default C on validation rows of the training sets.

Usage: python -m tests.benchmarks.default_c [digits wikipedia mfeat reuters]
"""

import sys

from sklearn.model_selection import train_test_split

from rpsa_cvx import SupervisedRPSA, datasets

CASES = {
    "digits": (datasets.load_digits, None),
    "wikipedia": (datasets.load_wikipedia, None),
    "mfeat": (datasets.load_mfeat, ["fou", "kar"]),
    "reuters": (datasets.load_reuters, [0, 1]),
}

for name in sys.argv[1:] or CASES:
    load, chosen = CASES[name]
    data = load()
    train = data.split()[0] if data.train is None else data.train
    fit, held_out = train_test_split(train, test_size=0.25, stratify=data.y[train], random_state=0)
    for C in (0.3, 1, 3, 10):
        model = SupervisedRPSA(C=C).fit(*data.subset(fit, chosen))
        score, solution = model.score(*data.subset(held_out, chosen)), model.solution_
        print(f"{name:10} C={C:<4} mAP {score:.3f}  {solution.time:5.1f} s  {solution}", flush=True)
