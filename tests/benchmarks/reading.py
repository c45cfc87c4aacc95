"""Reading 100,000 x 100 values, beside the library that parses them. It needs Linux.

Usage: python -m tests.benchmarks.reading
"""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from rpsa_cvx.readers import read_view

SHAPE = 100_000, 100
REPEATS = 5  # the least time counts, since page faults on a busy machine add to the others


def cpu_seconds(read, path):
    began = process_time()
    read(path)
    return process_time() - began


def resident_bytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


def peak_over_array(path, small):
    read_view(small)  # which loads the libraries' code
    before = resident_bytes("VmRSS")
    read_view(path)
    return (resident_bytes("VmHWM") - before) / (8 * np.prod(SHAPE))


def measure(path, table, write, library):
    """Return our seconds, the library's, and our peak memory as a multiple of the array's."""
    small = path.with_stem("small")
    write(table, path)
    write(table[:5], small)
    values = [table[name] for name in table.column_names if name != "id"]
    np.testing.assert_array_equal(read_view(path), np.column_stack(values))
    times = [[cpu_seconds(read, path) for read in (read_view, library)] for _ in range(REPEATS)]
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        memory = pool.submit(peak_over_array, path, small).result()
    return *np.min(times, axis=0), memory


def main():
    X = np.random.default_rng(0).normal(size=SHAPE)
    bare = pa.table({f"x{c}": column for c, column in enumerate(X.T)})
    named = bare.add_column(0, "id", pa.array(f"s{row}" for row in range(len(X))))
    formats = {
        "csv": (csv.write_csv, pd.read_csv, lambda seconds: 2 * seconds),
        "parquet": (parquet.write_table, parquet.read_table, lambda seconds: seconds + 0.2),
    }
    missed = []
    with TemporaryDirectory() as folder:
        for suffix, (write, library, limit) in formats.items():
            for title, table in (("values alone", bare), ("with names", named)):
                ours, theirs, memory = measure(Path(folder, f"x.{suffix}"), table, write, library)
                print(
                    f"{suffix}, {title}: {ours:.2f} s against {theirs:.2f} s, {memory:.1f} arrays"
                )
                if ours > limit(theirs) or memory > 3:
                    missed.append(f"{suffix}, {title}")
    assert not missed, missed


if __name__ == "__main__":
    main()
