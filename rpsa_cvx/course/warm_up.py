"""Compile the loops that the lessons use, so that no cell waits for the compiler.

numba keeps what it compiles on disk, so only the first run takes long.
"""

from importlib import import_module

from rpsa_cvx import AllTriplets, RPSAProblem, datasets, neighbor_pairs, random_triplets, solve


def main() -> None:
    """Solve the toy in every way that the lessons do."""
    print("Compiling the solvers' loops. The first time, this takes about half a minute.")
    import_module("matplotlib.pyplot")  # its first import indexes the fonts
    views, y = datasets.make_toy(spread=0.5).subset()
    listed = RPSAProblem(views, random_triplets([y, y], 200), neighbor_pairs(views, y, (1, 0, 0)))
    for problem in (listed, listed.replace(triplets=AllTriplets([y, y]), gamma1=0.01)):
        for solver in ("proximal", "cutting-plane"):
            solve(problem, solver)


if __name__ == "__main__":
    main()
