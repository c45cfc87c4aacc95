"""Mistakes that researchers make are caught and named, and right answers from outside pass."""

import json
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import block_diag

from rpsa_cvx import CuttingPlane, RPSAProblem, Triplets, oracle, solve, verify
from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx.testing import lcfs_grid, rpsa_grid
from rpsa_cvx.verification import reference
from rpsa_cvx.verification import verify as entry_point
from rpsa_cvx.verification.judge import Judge
from rpsa_cvx.verification.reference import Reference, Run

RPSA, LCFS = rpsa_grid(variants=True, all_triplets=True), lcfs_grid()
PROBLEM, COUPLED = RPSA["two views"], LCFS["zero rows and low rank, difference"]
KKT = ("stationarity", "slackness", "spectral_slackness")


def outside_rpsa(problem, sign=1, half=0.5, psd=True, pairs=True, **options):
    """Eq. 8 as a stranger would write it, for another conic solver. Nothing is cleaned up."""
    X = block_diag(*problem.views)
    i, j, k = problem.triplets.indices(problem.lengths).T
    p, q = problem.pairs.indices(problem.lengths).T
    A, xi = cp.Variable((X.shape[1],) * 2, symmetric=True), cp.Variable(len(i), nonneg=True)

    def distances(a, b):
        return cp.sum(cp.multiply((X[a] - X[b]) @ A, X[a] - X[b]), axis=1)

    margins = sign * (distances(i, k) - distances(i, j)) >= 1 - xi
    objective = half * cp.sum_squares(A) + problem.gamma1 * problem.weights @ xi
    if pairs and len(p):
        objective += problem.gamma2 * cp.sum(distances(p, q))
    cp.Problem(cp.Minimize(objective), [margins] + [A >> 0] * psd).solve("CLARABEL", **options)
    return A.value, margins.dual_value


def outside_lcfs(problem, coupling=None, lambda1_factor=1):
    U = [cp.Variable((X.shape[1], problem.Y.shape[1])) for X in problem.views]
    Z = [X @ matrix for X, matrix in zip(problem.views, U, strict=True)]
    coupled = cp.hstack(Z) if (coupling or problem.coupling) == "concatenation" else Z[0] - Z[1]
    objective = sum(cp.sum_squares(part - problem.Y) for part in Z) / 2
    objective += lambda1_factor * problem.lambda1 * sum(cp.mixed_norm(matrix) for matrix in U)
    objective += problem.lambda2 * cp.normNuc(coupled)
    cp.Problem(cp.Minimize(objective)).solve("SCS", eps=1e-9)
    return [matrix.value for matrix in U]


def only(report):
    (verdict,) = report.verdicts.values()
    return verdict


@pytest.fixture(scope="module")
def right():
    return outside_rpsa(PROBLEM)


class TestRightAnswers:
    def test_with_and_without_multipliers(self, right):
        A, u = right
        with_u, as_pair, without = verify(PROBLEM, A, u), verify(PROBLEM, right), verify(PROBLEM, A)
        assert with_u.ok and as_pair.ok and without.ok
        assert with_u.reference == "cvxpy" and with_u.notes == ()
        assert only(with_u).own_multipliers and only(as_pair).own_multipliers
        assert not only(without).own_multipliers and "the reference's" in without.notes[0]

    @pytest.mark.parametrize("name", ["no pairs", "weights with zeros", "more features than items"])
    def test_a_solver_function(self, name):
        report = verify(RPSA[name], outside_rpsa)
        assert report.ok, report
        assert report.verdicts["outside_rpsa"].time > 0

    def test_lcfs_in_every_form(self):
        U, solution = outside_lcfs(COUPLED), solve(COUPLED, tol=1e-8)
        for answer in (U, tuple(U), (U, None), (U, solution.dual_point), solution, outside_lcfs):
            assert verify(COUPLED, answer).ok

    def test_another_optimal_u_passes_because_z_is_judged(self):
        problem = LCFS["duplicate columns, concatenation"]
        Ua, Ub = solve(problem, tol=1e-8).U
        moved = Ua.copy()
        moved[:2], moved[-2:] = Ua[:2] + Ua[-2:], 0
        assert np.linalg.norm(moved - Ua) > 0.1 * np.linalg.norm(Ua)
        assert verify(problem, [moved, Ub]).ok

    @pytest.mark.parametrize("solver", ["lbfgsb", CuttingPlane()])
    def test_one_of_our_solvers(self, solver):
        report = verify(PROBLEM, solver)
        assert report.ok and list(report.verdicts) == [getattr(solver, "name", solver)]

    def test_all_triplets_takes_cuts_or_listed_multipliers(self):
        problem = RPSA["all triplets"]
        A, u = outside_rpsa(problem.replace(triplets=problem.triplets.to_triplets()))
        for report in verify(problem, A, u), verify(problem, "cutting-plane"):
            assert report.ok and only(report).own_multipliers
        assert verify(problem, A / 2).failed == ["gap", "distance"]


class TestEverySolver:
    def test_rpsa(self):
        report = verify(PROBLEM)
        names = ["cvxpy", "cvxpy-one-slack", "lbfgsb", "cutting-plane", "proximal", "auto"]
        assert report.ok and list(report.verdicts) == names
        assert report.to_frame().notna().all(axis=None)

    def test_lcfs_says_what_irls_is_held_to(self):
        report = verify(COUPLED)
        assert report.ok and list(report.verdicts) == ["cvxpy", "irls", "admm", "auto"]
        assert report.verdicts["admm"].gap <= 1e-6 and "tol=0.0001" in report.notes[0]

    def test_one_wrong_solver_fails_the_report(self, monkeypatch):
        def with_a_bug(problem, solver, *arguments, **options):
            problem = problem.replace(pairs=None) if solver == "lbfgsb" else problem
            return solve(problem, solver, *arguments, **options)

        monkeypatch.setattr(entry_point, "solve", with_a_bug)
        report = verify(RPSA["eight triplets"])
        assert not report.ok
        assert [name for name, v in report.verdicts.items() if not v.ok] == ["lbfgsb"]


class TestPlantedMistakes:
    @pytest.mark.parametrize(
        ("mistake", "conditions"),
        [
            ({"sign": -1}, {"gap", "distance", "stationarity", "slackness"}),
            ({"half": 1.0}, {"gap", "distance", "stationarity"}),
            ({"psd": False}, {"gap", "distance", "positive semi-definiteness"}),
            ({"pairs": False}, {"gap", "distance", "stationarity"}),
        ],
        ids=["flipped sign", "missing factor of 2", "no PSD projection", "pairs ignored"],
    )
    def test_a_wrong_model(self, mistake, conditions):
        A, u = outside_rpsa(PROBLEM, **mistake)
        assert set(verify(PROBLEM, A, u).failed) - {"spectral slackness"} == conditions
        assert set(verify(PROBLEM, A).failed) == conditions - set(KKT)

    def test_stopping_early(self):
        report = verify(PROBLEM, lambda problem: solve(problem, "cutting-plane", max_iter=5))
        assert {"gap", "distance"} <= set(report.failed)

    def test_half_the_optimum_is_caught_even_when_its_gap_is_small(self):
        # Every triplet is violated, so nearly all of the objective is a constant.
        flat = PROBLEM.replace(gamma1=1e-7, pairs=None)
        best = solve(flat, tol=1e-12)
        assert verify(flat, best, tol=1e-4).ok
        report = verify(flat, best.A / 2, best.u, tol=1e-4)
        assert report.failed == ["distance"] and only(report).gap < 1e-4
        assert only(report).distance == pytest.approx(0.5, abs=0.01)
        assert verify(flat, 0 * best.A, tol=1e-4).failed == ["distance"]

    def test_an_answer_within_tol_that_is_too_far_is_told_the_gap_that_it_needs(self):
        flat = PROBLEM.replace(gamma1=1e-7, pairs=None)
        short = 0.95 * solve(flat, tol=1e-12).A
        failures = only(verify(flat, short, tol=1e-5)).failures
        assert list(failures) == ["distance"] and "needs a gap of" in failures["distance"]
        assert verify(flat, short, tol=1e-5, max_distance=0.06).ok

    def test_a_solver_is_asked_for_the_gap_that_a_flat_objective_needs(self):
        class Halving:
            name = "halving"

            def run(self, problem, monitor, start):
                any(monitor.offer(self.name, (1 - 0.5**k) * best.A, best.u) for k in range(30))

        flat = PROBLEM.replace(gamma1=1e-7, pairs=None)
        best = solve(flat, tol=1e-12)
        assert not solve(flat, Halving(), 1e-3).A.any() and verify(flat, Halving(), tol=1e-3).ok

    @pytest.mark.parametrize("mistake", [{"coupling": "concatenation"}, {"lambda1_factor": 0.5}])
    def test_the_wrong_lcfs(self, mistake):
        assert verify(COUPLED, outside_lcfs(COUPLED, **mistake)).failed == ["gap", "distance"]

    def test_a_solution_s_own_figures_are_ignored(self):
        wrong = solve(PROBLEM.replace(pairs=None), tol=1e-8)
        verdict = only(verify(PROBLEM, replace(wrong, primal=1.0, dual=1.0, gap=0.0)))
        assert "gap" in verdict.failures and verdict.time is None
        assert verdict.objective == pytest.approx(PROBLEM.primal(wrong.A))

    def test_an_answer_is_neither_projected_nor_changed(self, right):
        null = np.linalg.eigh(right[0]).eigenvectors[:, 0]
        A = right[0] - 1e-4 * np.outer(null, null)
        A.flags.writeable = False
        verdict = only(verify(PROBLEM, A))
        assert "positive semi-definiteness" in verdict.failures and verdict.radius is None
        assert verdict.smallest_eigenvalue == pytest.approx(-1e-4, rel=1e-3)

    def test_an_asymmetric_answer_is_not_symmetrised(self, right):
        upper = np.triu(np.full_like(right[0], 0.1), 1)
        verdict = only(verify(PROBLEM, right[0] + upper - upper.T))
        assert set(verdict.failures) == {"symmetry", "gap", "distance"}
        assert verdict.objective == pytest.approx(PROBLEM.primal(right[0]) + np.sum(upper**2))

    @pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
    def test_a_diverged_answer(self, right, value):
        A, u = right
        assert verify(PROBLEM, np.full_like(A, value)).failed == ["finiteness"]
        assert verify(PROBLEM, A, np.full_like(u, value)).failed == ["finiteness"]
        U = [np.full((X.shape[1], 3), value) for X in COUPLED.views]
        assert verify(COUPLED, U).failed == ["finiteness"]

    @pytest.mark.parametrize("factor", [-1, 2])
    def test_infeasible_multipliers_leave_the_matrix_blameless(self, right, factor):
        assert verify(PROBLEM, right[0], factor * right[1]).failed == ["dual feasibility"]

    def test_infeasible_lcfs_multipliers(self):
        best = solve(COUPLED, tol=1e-8)
        doubled = [2 * G for G in best.dual_point]
        assert verify(COUPLED, best.U, doubled).failed == ["dual feasibility"]
        assert verify(COUPLED, best.U, [(1 + 1e-9) * G for G in best.dual_point]).ok

    def test_feasible_but_wrong_multipliers_are_blamed(self, right):
        failures = only(verify(PROBLEM, right[0], right[1] / 2)).failures
        assert "distance" not in failures and "its multipliers prove too little" in failures["gap"]


class TestResiduals:
    @pytest.mark.parametrize("name", ["two views", "all variants at once", "logistic", "wide"])
    def test_rpsa_against_their_definitions(self, name):
        problem = RPSA.get(name) or RPSA["more features than items"].replace(trace_penalty=0.1)
        rng, identity = np.random.default_rng(0), np.eye(problem.n_features)
        W, u = rng.normal(size=(len(identity), 2)), problem.weights * rng.random(problem.n_triplets)
        A, verdict = W @ W.T, only(verify(problem, W @ W.T, u))
        M = problem.adjoint(u) - problem.pair_matrix() - problem.trace_penalty * identity
        M += 0 if problem.prior is None else problem.prior
        values, vectors = np.linalg.eigh(M)
        positive = vectors * np.maximum(values, 0) @ vectors.T
        best, primal = solve(problem, "cvxpy", 1e-8).A, problem.primal(A)
        expected = {
            "gap": problem.gap(A, u),
            "distance": np.linalg.norm(A - best) / np.linalg.norm(best),
            "stationarity": np.linalg.norm(A - positive) / np.linalg.norm(best),
            "slackness": problem.multiplier_residual(A, u).sum() / primal,
            "spectral_slackness": np.vdot(positive - M, A) / primal,
        }
        assert {name: getattr(verdict, name) for name in expected} == pytest.approx(expected)
        assert verdict.distance <= verdict.radius

    def test_lcfs_against_their_definitions(self):
        problem = LCFS["low rank, concatenation"]
        best, rng = solve(problem, tol=1e-8), np.random.default_rng(0)
        U, G = [rng.normal(size=matrix.shape) for matrix in best.U], best.dual_point
        verdict = only(verify(problem, U, G))
        Z = np.hstack([X @ matrix for X, matrix in zip(problem.views, U, strict=True)])
        left, values, right = np.linalg.svd(np.hstack(G) + np.tile(problem.Y, 2), False)
        S = left * np.minimum(values, problem.lambda2) @ right
        spectral = problem.lambda2 * np.linalg.norm(Z, "nuc") - np.vdot(S, Z)
        assert verdict.spectral_slackness == pytest.approx(spectral / problem.primal(U))
        assert verdict.stationarity == pytest.approx(verdict.distance, rel=1e-3)
        assert verdict.smallest_eigenvalue is None


class TestZeroOptimum:
    @pytest.mark.parametrize("changes", [{"trace_penalty": 1e4}, {"gamma1": 0.0}])
    def test_rpsa(self, changes):
        problem, identity = PROBLEM.replace(**changes), np.eye(PROBLEM.n_features)
        report = verify(problem, 0 * identity)
        assert report.ok and any("Zero is optimal" in note for note in report.notes)
        assert verify(problem, identity).failed == ["gap", "distance"]

    def test_triplets_that_cancel(self):
        rows, views = PROBLEM.triplets.rows[:, [0, 2, 1]], PROBLEM.triplets.views[:, [0, 2, 1]]
        problem = PROBLEM.replace(triplets=PROBLEM.triplets + Triplets(rows, views), pairs=None)
        report = verify(problem, np.zeros((7, 7)))
        assert report.ok and "Zero is optimal" in report.notes[0]

    @pytest.mark.parametrize("unit", [1e-3, 1e-4, 1e-6])
    def test_a_tiny_optimum_is_not_taken_for_zero(self, unit):
        problem = PROBLEM.replace(views=[unit * X for X in PROBLEM.views])
        # Every triplet is violated, so every multiplier is at its bound.
        values, vectors = np.linalg.eigh(problem.adjoint(problem.weights) - problem.pair_matrix())
        best = vectors * np.maximum(values, 0) @ vectors.T
        assert verify(problem, best).ok
        assert verify(problem, best / 2).failed == verify(problem, 0 * best).failed == ["distance"]

    def test_rounding_around_zero_passes(self):
        problem = PROBLEM.replace(trace_penalty=1e3)
        assert verify(problem, -1e-12 * np.eye(problem.n_features)).ok
        assert verify(problem).ok

    def test_lcfs(self):
        problem = COUPLED.replace(lambda1=2 * COUPLED.lambda1_max)
        assert verify(problem).ok
        assert verify(problem, solve(COUPLED).U).failed == ["gap", "distance"]


class TestSolverFunctions:
    def test_one_that_raises(self):
        verdict = only(verify(PROBLEM, lambda problem: 1 / 0))
        assert verdict.failures == {"completion": "it raised ZeroDivisionError: division by zero"}
        assert isinstance(verdict.error, ZeroDivisionError)

    def test_ctrl_c_gets_through(self):
        def interrupted(problem):
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            verify(PROBLEM, interrupted)

    def test_one_that_changes_the_problem_is_judged_on_the_original(self):
        def rescaling(problem):
            problem.views[0] *= 3
            problem.gamma2 = 0.0
            return outside_rpsa(problem)

        problem = rpsa_grid()["two views"]
        assert "gap" in verify(problem, rescaling).failed
        assert problem.gamma2 == PROBLEM.gamma2
        np.testing.assert_array_equal(problem.views[0], PROBLEM.views[0])

    @pytest.mark.parametrize("returned", [None, np.eye(2), "A", (np.eye(7), np.ones(3))])
    def test_one_that_returns_no_answer(self, returned):
        assert verify(PROBLEM, lambda problem: returned).failed == ["shape"]

    def test_one_that_refuses_the_size_has_not_passed(self):
        def refusing(problem):
            raise TooLargeError("too many triplets")

        report = verify(PROBLEM, refusing)
        assert only(report).status == "skipped" and not report.ok


class TestReference:
    def test_beyond_the_oracle_it_is_a_certified_solve(self):
        Xa, Xb = PROBLEM.views
        wide = PROBLEM.replace(views=[np.tile(Xa, 60) / np.sqrt(60), Xb])
        report = verify(wide)
        assert report.ok and report.reference_gap <= 1e-7 and "cvxpy" not in report.reference
        assert "too large for the oracle" in report.notes[0] and "certified" in report.notes[0]
        skipped = [name for name, v in report.verdicts.items() if v.status == "skipped"]
        assert skipped == ["cvxpy", "cvxpy-one-slack"] and "cvxpy was skipped" in str(report)
        assert verify(wide, solve(wide).A / 2).failed == ["gap", "distance"]

    def test_an_inaccurate_oracle_is_replaced(self, right, monkeypatch):
        def hurried(problem, solver, *arguments, **options):
            options["max_iter"] = 5 if getattr(solver, "name", solver) == "cvxpy" else None
            return solve(problem, solver, *arguments, **options)

        monkeypatch.setattr(reference, "solve", hurried)
        report = verify(PROBLEM, right[0])
        assert report.ok and report.reference != "cvxpy"
        assert "The oracle reached a gap of" in report.notes[0]

    def test_without_a_good_reference_only_an_answer_s_own_proof_counts(self, right):
        unproved, proved = (verify(PROBLEM, A, max_time=1e-9) for A in (right[0], right))
        assert unproved.reference_gap > 1e-6 and "reference" in unproved.failed
        assert "distance" not in unproved.failed and proved.ok

    @pytest.mark.parametrize("share", [0.0, 1e-9])
    def test_a_reference_that_hardly_left_zero_sets_no_scale(self, right, share):
        scorer, (A, u) = PROBLEM.scorer, right
        short = Reference.of("none", scorer, scorer.primal(share * A), scorer.dual(share * u))
        judge = Judge(short, 1e-6, 1e-2)
        assert short.size < 1e-8 and judge.ran("right", Run(right, None, None)).ok
        assert not judge.ran("half", Run((A / 2, u), None, None)).ok


class TestReport:
    def test_the_table_names_what_broke(self, right):
        report = verify(PROBLEM, right[0] / 2, right[1])
        assert not report and verify(PROBLEM, right)
        for words in ("smallest eigenvalue", "answer fails stationarity", "NOT OK at tol=1e-06"):
            assert words in str(report) and words in report._repr_html_()

    def test_html_keeps_text_as_text(self):
        def solver(problem):
            raise RuntimeError("<i>lost</i>")

        solver.__name__ = "<b>mine</b>"
        page = verify(PROBLEM, solver)._repr_html_()
        assert "<b>" not in page and "<i>" not in page and "&lt;b&gt;mine" in page

    def test_the_plain_form_is_strict_json(self, right):
        no_objective = PROBLEM.replace(gamma1=0.0)
        for problem, answer in (PROBLEM, right), (no_objective, right), (PROBLEM, lambda p: 1 / 0):
            report = verify(problem, answer)
            plain = json.loads(json.dumps(report.to_dict(), allow_nan=False))
            assert plain == report.to_dict() and plain["ok"] is report.ok
            assert [list(v["failures"]) for v in plain["verdicts"].values()] == [report.failed]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((PROBLEM, np.eye(3)), ValueError, r"A must have shape \(7, 7\), got \(3, 3\)"),
        ((PROBLEM, np.eye(7), np.ones(3)), ValueError, r"u must have shape \(40,\)"),
        ((PROBLEM, 1j * np.eye(7)), TypeError, "A must hold real numbers"),
        ((PROBLEM, outside_rpsa, np.ones(40)), ValueError, "u goes with a bare matrix"),
        ((PROBLEM, "admm"), ValueError, "must be one of 'cvxpy'"),
        ((PROBLEM, None, None, 0), ValueError, "tol must be finite and positive"),
        ((COUPLED, np.eye(7)), TypeError, "U must be a list with one matrix per view"),
        ((COUPLED, [np.ones((6, 3))] * 2), ValueError, "U of view 1 must have shape"),
        ((RPSAProblem([np.eye(3, 5001)], [[0, 1, 2]]),), TooLargeError, "order 5,001.*GB"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        verify(*arguments)


def test_a_model_stands_for_its_problem(right):
    assert verify(oracle(PROBLEM), right).ok
