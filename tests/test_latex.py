import shutil
import subprocess

import cvxpy as cp
import numpy as np
import pytest

from rpsa_cvx import AllTriplets, DistanceBounds, RPSAProblem, testing, to_latex
from rpsa_cvx import variants as V
from tests.own_terms import learnt_margin

RPSA = testing.rpsa_grid()["two views"]
LCFS = next(iter(testing.lcfs_grid().values()))
AWKWARD = "%_ {\\input$&#^~λé名'-<"
LABELS = [np.arange(n) % 2 for n in RPSA.lengths]
SHARED = cp.Variable(name="rho")


def problems():
    everything = V.frobenius + 2 * V.l21_rows + 1e-7 * V.l1 + V.nuclear_block() + 0.5 * V.log_det
    weights = np.linspace(1, 2, RPSA.n_triplets)
    return {
        "the paper's": RPSA,
        "every penalty": RPSA.replace(
            regularizer=everything,
            trace_penalty=0.1,
            constraints=V.trace_at_most(2) + V.eigenvalues_at_most(1),
        ),
        "every loss": RPSA.replace(
            loss=V.squared_hinge + 2 * V.logistic, weights=weights, margin=2, prior=np.eye(7)
        ),
        "hard": RPSAProblem(
            RPSA.views, DistanceBounds([[0, 1]], views=(0, 1), lower=2), loss=V.hard_margin
        ),
        "softmax": RPSAProblem(RPSA.views, AllTriplets(LABELS), loss="softmax"),
        "own variable": RPSA.replace(loss=learnt_margin, regularizer=V.trace),
        "shared variable": RPSA.replace(
            loss=V.term(lambda m: cp.pos(SHARED - m), "soft"),
            constraints=V.term(lambda A: [cp.trace(A) + 1 <= SHARED], AWKWARD),
        ),
        "the poster's": LCFS,
        "another LCFS": LCFS.replace(
            loss=V.absolute_error,
            coupling="difference",
            regularizer=V.frobenius + 3 * V.term(lambda U: cp.norm(U[0], "fro"), "first_view"),
            weights=np.arange(len(LCFS.Y)) % 2,
        ),
    }


def test_the_papers_problem_prints_as_equations_8_and_11():
    assert len(RPSA.pairs)
    assert to_latex(RPSA).splitlines()[1:3] == [
        r"\min_{A}\quad & \tfrac12\lVert A\rVert_F^2 + \gamma_1 \sum_t \max(0, 1 - m_t) "
        r"+ \gamma_2 \langle C_P, A\rangle \\",
        r"\text{subject to}\quad & A \succeq 0 \\",
    ]
    assert to_latex(RPSA, dual=True).splitlines()[1:4] == [
        r"\max_{u, X}\quad & \sum_t u_t "
        r"- \tfrac12\lVert X + \textstyle\sum_t u_t C_t - \gamma_2 C_P\rVert_F^2 \\",
        r"\text{subject to}\quad & 0 \le u_t \le \gamma_1 \\",
        r"& X \succeq 0 \\",
    ]


def test_a_users_term_has_its_name_its_variables_and_a_starred_conjugate():
    problem = problems()["own variable"]
    assert r"\min_{A, \rho}" in to_latex(problem)
    assert r"\gamma_1 \mathrm{learnt\_margin}(m, \rho)" in to_latex(problem)
    assert r"-(\gamma_1 \mathrm{learnt\_margin})^*(-u, 0)" in to_latex(problem, dual=True)


def test_least_squares_is_called_the_squared_error():
    text = to_latex(LCFS.replace(regularizer=V.frobenius), dual=True)
    assert text.count("the squared error") == 2 and text.count(r"\mathrm{frobenius}") == 1


def test_the_multipliers_of_a_shared_variable_cancel():
    assert r"\zeta_{\rho, 2} + \zeta_{\rho, 3} = 0" in to_latex(problems()["shared variable"], True)


def test_a_notebook_displays_a_problem_without_listing_its_triplets():
    views, y = [np.random.default_rng(0).normal(size=(3000, 2))] * 2, np.arange(3000) % 2
    problem = RPSAProblem(views, AllTriplets([y, y]))
    assert not problem.can_be_listed
    assert f"{problem.n_triplets:,} triplets" in problem._repr_latex_()
    assert to_latex(problem, dual=True)._repr_latex_() == to_latex(problem, dual=True)


def test_anything_else_is_refused():
    with pytest.raises(TypeError, match="expected a problem made of terms, got str"):
        to_latex("A")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_every_problem_and_dual_compiles_and_fits_the_page(tmp_path):
    body = "\n".join(to_latex(p, dual) for p in problems().values() for dual in (False, True))
    (tmp_path / "all.tex").write_text(
        "\\documentclass{article}\\usepackage{amsmath}\\usepackage[margin=1in]{geometry}\n"
        f"\\begin{{document}}\n{body}\n\\end{{document}}\n"
    )
    run = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 0, run.stdout[-1500:]
    assert "Overfull" not in run.stdout
    assert r"\input" not in body
