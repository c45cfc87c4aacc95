"""Each size limit refuses with an estimate, in a process that has no memory to try.

The requests run in one child process: this file, as a script.
"""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy import sparse

import rpsa_cvx as rc
from rpsa_cvx import metrics, readers

SPARE_BYTES = 700_000_000
ONE_TRIPLET = [[0, 1, 2]]


def column(n):
    return np.linspace(0, 1, n)[:, None]


def classes(n):
    return np.arange(n) % 2


def diagonal(n):
    return sparse.eye_array(n, format="csr")


def rpsa(view, count=1):
    return rc.RPSAProblem([view], np.broadcast_to(np.int32(ONE_TRIPLET), (count, 3)))


def declare_array(file):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**5, 10**4)}
    np.lib.format.write_array_header_1_0(file, header)


def npy():
    with open("x.npy", "wb") as file:
        declare_array(file)
    return "x.npy"


def npz(member="x", declared_size=None):
    with zipfile.ZipFile("x.npz", "w") as archive:
        with archive.open(f"{member}.npy", "w") as file:
            declare_array(file)
        archive.infolist()[0].file_size = declared_size or archive.infolist()[0].file_size
    return "x.npz"


def mat():
    with h5py.File("x.mat", "w", userblock_size=512) as file:
        file.create_dataset("X", (10**5, 10**4), "f8", chunks=True).attrs["MATLAB_class"] = (
            np.bytes_("double")
        )
    with open("x.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return "x.mat"


def csv():
    with open("x.csv", "wb") as file:
        file.truncate(2 * 10**9)  # a hole, which takes no disk
    return "x.csv"


def sparse_labels():
    sparse.save_npz("y.npz", diagonal(10**5))
    return "y.npz"


REQUESTS = {
    "oracle, order": lambda: rc.solve(rpsa(np.eye(3, 4000)), "cvxpy"),
    "oracle, triplets": lambda: rc.solve(rpsa(np.eye(138), 20_000), "cvxpy"),
    "oracle, all triplets": lambda: rc.oracle(
        rc.RPSAProblem([column(2000)], rc.AllTriplets([classes(2000)]))
    ),
    "one-slack oracle": lambda: rc.solve(rpsa(np.eye(3, 4000)), "cvxpy-one-slack"),
    "lbfgsb": lambda: rc.solve(rpsa(column(3), 5_000_001), "lbfgsb"),
    "cutting-plane": lambda: rc.solve(rpsa(diagonal(2001)), "cutting-plane"),
    "proximal": lambda: rc.solve(rpsa(diagonal(20_000)), "proximal"),
    "auto": lambda: rc.solve(rpsa(diagonal(20_000))),
    "solution.A": lambda: rc.solve(rpsa(np.eye(3, 50_000))).A,
    "verify": lambda: rc.verify(rpsa(np.eye(3, 20_000))),
    "LCFS oracle": lambda: rc.solve(rc.LCFSProblem([diagonal(10_000)], classes(10_000)), "cvxpy"),
    "LCFS, features": lambda: rc.LCFSProblem([diagonal(20_000)], classes(20_000)),
    "LCFS, a class per item": lambda: rc.LCFS().fit([column(30_000)], np.arange(30_000)),
    "all triplets": lambda: rc.solve(
        rc.RPSAProblem([column(200_000)] * 2, rc.AllTriplets([classes(200_000)] * 2))
    ),
    "all triplets, listed": lambda: rc.AllTriplets([classes(2000)] * 2).to_triplets(),
    "random triplets": lambda: rc.random_triplets([classes(2000)] * 2, 10**9),
    "attribute triplets": lambda: rc.attribute_triplets(column(30_000)),
    "neighbour triplets": lambda: rc.neighbor_triplets(
        [column(9000)] * 2, classes(9000), [4000] * 4
    ),
    "neighbour pairs": lambda: rc.neighbor_pairs([column(50_000)], classes(50_000), (0, 20_000, 0)),
    "centring a sparse view": lambda: rc.SupervisedRPSA().fit([diagonal(10**5)], classes(10**5)),
    "kernel, landmarks": lambda: rc.LCFS(kernel="rbf", n_landmarks=30_000).fit(
        [column(30_000)], classes(30_000)
    ),
    "kernel, rows": lambda: rc.LCFS(kernel="chi2").fit([column(3 * 10**6)], classes(3 * 10**6)),
    "top k": lambda: metrics.top_k(column(30_000), column(30_000), 30_000),
    ".npy": lambda: readers.read_view(npy()),
    ".npz": lambda: readers.read_view(npz()),
    ".mat": lambda: readers.read_view(mat()),
    ".csv": lambda: readers.read_triplets(csv()),
    "sparse labels": lambda: readers.read_labels(sparse_labels()),
    "saved model": lambda: rc.load_model(npz("header", declared_size=2 * 10**10)),
}


def outcome(request):
    try:
        request()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "accepted"


def run_under_the_cap():
    import resource  # which Windows lacks

    for solver in ("auto", "cvxpy", "cvxpy-one-slack"):  # libraries take their address space first
        rc.solve(rpsa(column(3)), solver)
    rc.LCFS().fit([column(4)], classes(4))
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + SPARE_BYTES,) * 2)
    requests = {"the cap": lambda: np.ones(10**8), **REQUESTS}
    print(json.dumps({name: outcome(request) for name, request in requests.items()}))


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("only Linux enforces a cap on address space")
    child = subprocess.run(
        [sys.executable, __file__],
        cwd=tmp_path_factory.mktemp("limits"),
        env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert child.returncode == 0, child.stderr
    return json.loads(child.stdout)


def test_the_cap_holds(outcomes):
    assert "MemoryError" in outcomes["the cap"]


@pytest.mark.parametrize("name", REQUESTS)
def test_refused_with_an_estimate(outcomes, name):
    assert outcomes[name].startswith("TooLargeError")
    assert " GB" in outcomes[name] or "distances" in outcomes[name]


if __name__ == "__main__":
    run_under_the_cap()
