"""`least_squares` beside SciPy, which has the same model and tolerances, and either method."""

from functools import partial
from itertools import accumulate

import numpy as np

import funcnet as fn
from tests.benchmarks.loop_models import predation
from tests.benchmarks.rows import Entry, Row, close, contender, from_cold

METHODS = {"trf": {"x_scale": "jac", "gtol": None}, "lm": {}}


def peak(t, height, middle, width, ground):
    return ground + height * np.exp(-(((t - middle) / width) ** 2))


def peak_problem(rows):
    """A model for funcnet, the same for `curve_fit`, the start, the inputs and the targets."""
    t = np.linspace(0, 10, rows)
    y = peak(t, 5, 5, 2, 1) + np.random.default_rng(0).normal(0, 0.1, rows)
    return lambda w: lambda t: peak(t, *w), peak, np.array([1.0, 4, 1, 0]), t, y


def ode_problem(turns):
    """One example: from the first populations, all that follow. SciPy's loop is on plain floats."""

    def model(rates):
        step = predation(rates, 0.02)
        return lambda u: np.stack(fn.scan(lambda u, _: step(u), (u[0], u[1]), range(turns)), -1)

    def path(first, *rates):
        step = predation([float(rate) for rate in rates], 0.02)
        states = accumulate(range(turns), lambda u, _: step(u), initial=tuple(first[0].tolist()))
        return np.ravel(list(states)[1:])

    first = np.array([[1.0, 0.5]])
    y = path(first, 1.5, 1, 3, 1) + np.random.default_rng(0).normal(0, 0.1, 2 * turns)
    return model, path, np.array([1.3, 0.9, 2.7, 1.1]), first, y.reshape(1, turns, 2)


def enter_funcnet(problem, cold):
    model, _, *arguments = problem()

    def run():
        return fn.least_squares(model, *arguments).weights

    return Entry(from_cold(run) if cold else run)


def enter_scipy(problem, method):
    from scipy.optimize import curve_fit

    _, f, start, x, y = problem()
    options = {"method": method, "ftol": 1e-15, "xtol": 1e-15, **METHODS[method]}
    return Entry(lambda: curve_fit(f, x, y.ravel(), start, **options)[0])


def curve_row(name, title, problem, target, cold=False):
    entered = {"funcnet": contender("funcnet", partial(enter_funcnet, problem, cold))}
    entered |= {f"SciPy {m}": contender("SciPy", partial(enter_scipy, problem, m)) for m in METHODS}
    targets = {who: target for who in entered if who != "funcnet"}
    return Row(name, title, entered, targets, close(1e-5))


def rows(small):
    turns = 8 if small else 200
    ode, title = partial(ode_problem, turns), f"Lotka-Volterra through {turns} turns of RK4"
    return [
        curve_row("curve100", "a peak in 100 rows", partial(peak_problem, 100), 1),
        curve_row("curve100000", "a peak in 100,000 rows", partial(peak_problem, 100_000), 3),
        curve_row("curve-ode-cold", f"{title}, with compiling", ode, 2, cold=True),
        curve_row("curve-ode", f"{title}, once compiled", ode, 50),
    ]
