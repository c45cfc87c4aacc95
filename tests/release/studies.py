"""Pickle the data that a fitted search can hold, beside what a fit on each gave.

python -m tests.release.studies tests/data/studies_<commit>.pickle
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV

import rpsa_cvx as rc
from tests.paired_data import paired_data

VIEWS, Y = paired_data(n=36)


def studies():
    names = [f"s{k}" for k in range(len(Y))]
    frames = [pd.DataFrame(X, index=names) for X in VIEWS]
    triplets = rc.random_triplets([Y, Y], 60)
    made = {
        "views": rc.Views(VIEWS),
        "labelled items": rc.Items(VIEWS, y=Y),
        "items with triplets": rc.Items(VIEWS, triplets=triplets),
        "triplets": triplets,
        "all triplets": rc.AllTriplets([Y, Y]),
    }
    if hasattr(rc.model_selection, "held_out_scorer"):
        named = made["named views"] = rc.Views([frames[0], frames[1].iloc[::-1]])
        made["some named views"] = named[::-1]
        scorer = rc.model_selection.held_out_scorer(named, Y)
        search = GridSearchCV(rc.LCFS(preprocessing="center"), {"lambda1": [0.1]}, scoring=scorer)
        made["search"] = search.fit(named, Y)
    return made


def measure(name, study):
    """A number that depends on every row being in its place."""
    if name == "search":
        return study.score(study.scoring_views[:9], Y[:9])
    if "views" in name:
        return rc.LCFS(preprocessing="center", tol=1e-8).fit(study[:30], Y[:30]).solution_.primal
    model = rc.SupervisedRPSA if name == "labelled items" else rc.RPSA
    model = model(preprocessing="center", tol=1e-7)
    if "items" in name:
        return model.fit(study[np.arange(2, 70)]).solution_.primal
    return model.fit(VIEWS, triplets=study).solution_.primal


if __name__ == "__main__":
    made = studies()
    if "search" in made:
        made["search"].scoring_views = made["named views"]
    kept = {name: (pickle.dumps(own, protocol=4), measure(name, own)) for name, own in made.items()}
    Path(sys.argv[1]).write_bytes(pickle.dumps(kept, protocol=4))
