"""The proximal point method on the dual, with the primal held as a thin factor."""

from dataclasses import dataclass, replace
from typing import ClassVar
import os, time
import numpy as np
import scipy.linalg

from rpsa_cvx.checks import Array, check_count
from rpsa_cvx.linalg import inner, orthogonal_factor, positive_eigenpairs, EPSILON
from rpsa_cvx.monitor import Monitor, Start
from rpsa_cvx.rpsa.losses import Hinge
from rpsa_cvx.rpsa.objective import Objective
from rpsa_cvx.rpsa.operators import listed, swept
from rpsa_cvx.rpsa.problem import RPSAProblem
from rpsa_cvx.rpsa.solvers.descent import descend
from rpsa_cvx.rpsa.solvers.envelopes import Envelope, HingeEnvelope, SmoothEnvelope, SweptEnvelope
from rpsa_cvx.rpsa.terms import ListedTerm, SweptTerm, Tangent, as_cuts

P = dict(v=0, steps=100, drop=1e-3, grow=3.0, basis=1, sample=8, band=2.0, bal=1.0, s0=1.0)


@dataclass(frozen=True)
class Proximal:
    name: ClassVar[str] = "proximal"

    def run(self, problem: RPSAProblem, monitor: Monitor, start: Start) -> str | None:
        state = _begin(problem.objective, start)
        while True:
            primal, dual = state.advance(monitor)
            if monitor.record(self.name, primal, dual) or monitor.stalled(25, 0.7):
                return "more rounds no longer narrow the gap"


def _begin(objective, start):
    term = objective.term
    if start.primal is not None and start.primal.any():
        return _State(objective, start.primal, start.dual, None, 0.3)
    if isinstance(term, ListedTerm) and len(term.costs) > 100_000:
        pick = np.flatnonzero(np.random.default_rng(0).random(len(term.costs)) < 1 / P["sample"])
        small = replace(
            term,
            triplets=term.triplets[pick],
            costs=term.costs[pick] * P["sample"],
            targets=term.targets[pick],
        )
        state = _begin(replace(objective, term=small), start)
        for _ in range(8):
            primal, dual = state.advance(None)
            if primal.value - dual.value < 0.03 * primal.value:
                break
        return _State(objective, state.W, None, state.sharpness / 3, 0.5)
    return _State(objective, objective.zero, None, None, np.inf)


class _State:
    def __init__(self, objective, W, point, sharpness, band):
        self.objective, self.W, self.band = objective, W, band
        term = objective.term
        self.distance = np.inf
        if not W.any():
            self.plane = term.plane(Tangent(W))
            spread = (
                swept.mean_scatter(term.span, term.triplets)
                if isinstance(term, SweptTerm)
                else listed.scatter(term.span, term.triplets, term.costs, (1.0, 1.0))
                / (term.costs.sum() or 1)
            )
            total = self.plane.offset
            h, E = np.linalg.eigh(spread)
            E = E / np.sqrt(np.maximum(h, 0) * np.sqrt(total) + 1)
            values, vectors = positive_eigenpairs(E.T @ (self.plane.matrix - objective.linear) @ E)
            if len(values):
                V = E @ vectors[:, :8] * np.sqrt(values[:8])
                self.W = W = objective.best_primal(V, 1e-4 * total).point
                g = W.T @ W
                if not W.any():
                    self.W = W = V * 1e-3
            if sharpness is None:
                sharpness = (
                    P["s0"]
                    * np.clip(
                        (inner(W.T @ W, W.T @ W) + objective.pair_term(W)) / (total or 1), 1e-9, 1
                    )
                    ** 0.5
                )
        self.sharpness = sharpness or 3.0
        if isinstance(term, ListedTerm):
            self.point = np.zeros(len(term.costs)) if point is None else term.multipliers(point)
            if point is None and W.any():
                m = term.margins(W)
                if isinstance(term.loss, Hinge):
                    self.point = (
                        term.costs
                        * np.clip(
                            min(0.5, self.sharpness / 2) + self.sharpness * (term.targets - m), 0, 1
                        )
                        if self.sharpness >= 1
                        else self.point
                    )
            self.plane = term.plane(self.point)
        else:
            self.point = as_cuts(Tangent(W, 1 / self.sharpness))
            self.plane = term.plane(self.point)
        self.steps = P["steps"]

    def envelope(self):
        term = self.objective.term
        if isinstance(term, SweptTerm):
            return SweptEnvelope(term, self.sharpness)
        if isinstance(term.loss, Hinge):
            return HingeEnvelope(term, self.W, self.point, self.plane, self.sharpness, self.band)
        return SmoothEnvelope(term, self.W)

    def advance(self, monitor):
        o = self.objective
        span = o.span
        t0 = time.perf_counter()
        evals = 0
        for attempt in range(10):
            env = self.envelope()
            linear = o.linear - env.folded

            def f(W):
                nonlocal evals
                evals += 1
                value, G = env(span.embed(W))
                gram, LW = W.T @ W, linear @ W
                return value + inner(gram, gram) / 2 + inner(W, LW), span.pull_back(G)[
                    :, : W.shape[1]
                ] + 2 * (W @ gram + LW)

            W = self.W
            v0, _ = f(W)
            H, mass = env.curvature()
            mass = mass or 1.0
            S = W @ W.T + o.linear - self.plane.matrix
            # basis
            z2 = np.einsum("ij,ij->j", W, H @ W) / (2 * mass)
            w2 = np.einsum("ij,ij->j", W, W)
            sv, sV = np.linalg.eigh(S)
            Sabs = (sV * np.abs(sv)) @ sV.T
            I = np.eye(len(H))
            if P["basis"] == 0:
                _, E = np.linalg.eigh(4 * H * z2.mean() + 2 * Sabs)
            else:
                wm = np.exp(np.log(w2 + 1e-300).mean()) if P["basis"] == 1 else w2.max()
                base = 2 * Sabs + 2 * wm * I + 4 * H * z2.max() * 1e-3
                base += (np.trace(base) * 1e-14 + 1e-300) * I
                _, E = scipy.linalg.eigh(H, base)
            h = np.maximum(np.einsum("ij,ij->j", E, H @ E), 0)
            s = np.maximum(np.einsum("ij,ij->j", E, Sabs @ E), 0)
            e2 = np.einsum("ij,ij->j", E, E)
            # new columns
            T = E / np.sqrt(h * np.sqrt(2 / mass) / 2 + e2)
            values, vectors = positive_eigenpairs(-T.T @ S @ T)
            n_new = min(len(values), max(4, W.shape[1] // 2))
            if n_new:
                keep = values[:n_new] > 1e-2 * values[0]
                V = T @ (vectors[:, :n_new] * np.sqrt(values[:n_new]))[:, keep] * 0.3
                for _ in range(4):
                    grown = orthogonal_factor(np.hstack([W, V]))
                    Zs = np.linalg.svd(np.linalg.solve(T, grown), full_matrices=False)
                    grown = grown @ Zs[2][Zs[1] > P["cut"] * Zs[1][0]].T
                    if f(grown)[0] <= v0 + 1e-12 * abs(v0):
                        W = grown
                        break
                    V *= 0.3
            z2m = W.T @ H @ W / (2 * mass)
            zz, rot = np.linalg.eigh(z2m * 4 * np.mean(h / e2) + 2 * W.T @ W)
            W = np.ascontiguousarray(W @ rot)
            z2 = np.einsum("ij,ij->j", W, H @ W) / (2 * mass)
            w2 = np.einsum("ij,ij->j", W, W)
            fl = P["floor"]
            diag = (
                4 * np.outer(h, z2 + fl * z2.max())
                + 2 * s[:, None]
                + 2 * np.outer(e2, w2 + fl * w2.max())
                + 2 * np.sum((E.T @ W) ** 2, axis=1)[:, None]
                + 1e-300
            )
            pre = lambda G: E @ (E.T @ G / diag)
            t1 = time.perf_counter()
            for n, (W, value, g) in enumerate(descend(f, W, pre)):
                if n % 5 == 0:
                    size = inner(g, pre(g))
                    if n == 0:
                        first = size
                    if (
                        size <= P["drop"] * first
                        or n >= self.steps
                        or (monitor and monitor.out_of_time)
                    ):
                        break
            t2 = time.perf_counter()
            point, missed = env.slopes(W)
            if missed <= 0.5 * (v0 - value) + 1e-12 * abs(v0):
                break
            if P["v"]:
                print("   redo", self.band, missed, v0 - value, env.movement)
            if missed < v0 - value:
                self.W = W
            self.band = max(self.band * 3, min(env.movement, 10 * self.band))
        self.W, self.point = W, point
        self.plane = o.term.plane(point)
        self.band = max(P["band"] * env.movement, self.band / 10)
        acc = 1e-3 * self.distance if np.isfinite(self.distance) else 1e-4 * abs(self.plane.offset)
        primal, dual = o.best_primal(W, acc), o.best_dual(point, self.plane, acc)
        self.distance = primal.value - dual.value
        gram = W.T @ W
        lag = (
            inner(gram, gram) / 2
            + inner(W, (o.linear - self.plane.matrix) @ W)
            + self.plane.offset
            + o.constant
        )
        pp, dd = primal.value - lag, lag - dual.value
        if P["v"]:
            sc = primal.value
            print(
                f"K={len(getattr(o.term, 'costs', []))} s={self.sharpness:.1e} ws={len(getattr(env, 'costs', []))} r={W.shape[1]} n={n} ev={evals} red={size / (first or 1):.0e} gap={self.distance / sc:.1e} p={pp / sc:.1e} d={dd / sc:.1e} band={self.band:.1e} t={t1 - t0:.3f}+{t2 - t1:.3f}+{time.perf_counter() - t2:.3f} P={sc:.8g}"
            )
        if dd < P["bal"] * pp or size <= P["drop"] * first and dd < 10 * pp:
            self.sharpness *= P["grow"]
        elif n >= self.steps:
            self.steps = min(self.steps * 1.5, 2000)
            if dd > 10 * pp:
                self.sharpness /= 2
        return primal, dual


P.update(cut=1e-3, floor=1e-3)
