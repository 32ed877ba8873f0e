"""Three plots. Each draws on `ax`, or else on axes of its own, and returns the axes."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from funcnet.checks.guards import import_extra
from funcnet.data.tables import examples, numbers
from funcnet.learn.results import Predictor
from funcnet.learn.state import State
from funcnet.present.terminal import COLOURS, classes_of, regions, window_round
from funcnet.symbolic.errors import with_short_traceback
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.mapcar import mapcar

_MARKERS = "os^DvP*X<>"


@with_short_traceback
def plot_losses(result: Any, *, label: str | None = None, ax: Any = None) -> Any:
    """The loss curve, with the validation loss dashed if there is one.

    `result` is a `Fit`, a fitted estimator, a list of states from `training`, or a list of losses.
    `label` names the curve in a legend. `ax` is the matplotlib axes to draw on; without it, the
    plot gets axes of its own. To compare runs, give one call's result to the next as `ax`.

    >>> ax = plot_losses([1.0, 0.5, 0.3], label="slow")
    >>> len(plot_losses([1.0, 0.2, 0.1], label="fast", ax=ax).lines)
    2
    """
    history, ax = _history(result), _axes(ax)
    marker = "o" if len(history.times) == 1 else ""
    (line,) = ax.plot(history.times, history.losses, label=label or "training", marker=marker)
    if history.validation is not None:
        look = {"label": f"{label}, validation", "color": line.get_color()} if label else {}
        look = {"label": "validation", "marker": marker} | look
        ax.plot(history.times, history.validation, "--", **look)
    drawn = np.concatenate([each.get_ydata() for each in ax.lines])
    drawn = drawn[np.isfinite(drawn)]
    wide = len(drawn) and 0 < 20 * drawn.min() < drawn.max()
    ax.set(xlabel=history.unit, ylabel="loss", yscale="log" if wide else "linear")
    ax.locator_params("x", integer=True)
    if label or history.validation is not None:
        ax.legend()
    return ax


class _History(NamedTuple):
    unit: str
    times: Array
    losses: Array
    validation: Array | None


def _history(result: Any) -> _History:
    if isinstance(result, (list, tuple)) and result and all(isinstance(x, State) for x in result):
        epochs, losses = np.array([(state.epoch, state.loss) for state in result]).T
        held_out = np.array([state.validation_loss for state in result], float)
        return _History("epoch", epochs, losses, None if np.isnan(held_out).all() else held_out)
    losses = numbers("losses", getattr(result, "losses", getattr(result, "loss_curve_", result)))
    times, validation = np.arange(len(losses)), getattr(result, "validation_losses", None)
    if state := getattr(result, "state", None):
        return _History("epoch", times + state.epoch - len(times) + 1, losses, validation)
    return _History("step", times, losses, validation)


@with_short_traceback
def plot_regions(predict: Any, inputs: Any, labels: Any, *, ax: Any = None) -> Any:
    """The class that `predict`, a `Fit`, an estimator or a closure, gives each part of the plane.

    `inputs` has two columns, and its rows are drawn as points, marked by their `labels`. `ax` is
    the matplotlib axes to draw on; without it, the plot gets axes of its own.

    >>> ax = plot_regions(lambda point: point[0] > point[1], [[0, 1], [1, 0]], [0, 1])
    >>> ax.get_xlabel()
    'input 1'
    """
    names, classes = _classes(labels, known := getattr(_owner(predict), "classes_", None))
    points, _, (columns, _) = examples(inputs, classes)
    window, ax, on_rows = window_round(points), _axes(ax), _on_rows(predict, inputs)

    def numbered(rows: Array) -> Array:
        found = np.asarray(on_rows(rows))
        are_names = found.ndim == 1 and (known is not None or found.dtype.kind not in "biuf")
        return _numbered(found, names) if names is not None and are_names else found

    palette = import_extra("matplotlib.colors", "Plotting").to_rgba_array(COLOURS)
    picture = palette[regions(numbered, window, 300, 300) % len(COLOURS)]
    ax.imshow(
        picture, extent=np.transpose(window).ravel(), alpha=0.3, aspect="auto", origin="upper"
    )
    for k in np.unique(classes):
        look = {"color": COLOURS[k % len(COLOURS)], "marker": _MARKERS[k % len(_MARKERS)]}
        name = f"class {k if names is None else names[k]}".replace("$", r"\$")
        ax.scatter(*points[classes == k].T, s=24, ec="white", lw=0.5, label=name, **look)
    return _labelled(ax, *(columns or ("input 1", "input 2")))


def _classes(labels: Any, known: Any) -> tuple[list[Any] | None, Array]:
    """The classes' names, or None if their numbers name them, and each row's number."""
    labels = np.asarray(labels)
    if known is None and labels.dtype.kind in "biuf":
        return None, classes_of(labels)
    names = [] if known is None else known.tolist()
    return names, _numbered(labels.ravel(), names)


def _numbered(labels: Array, names: list[Any]) -> Array:
    """Each label's place among `names`, to which any that are new are added."""
    distinct, places = np.unique(labels, return_inverse=True)
    names += [name for name in distinct.tolist() if name not in names]
    numbers: Array = np.array([names.index(name) for name in distinct.tolist()])[places]
    return numbers


@with_short_traceback
def plot_curve(predict: Any, inputs: Any, targets: Any, *, ax: Any = None) -> Any:
    """The curve of `predict`, a `Fit`, an estimator or a closure of one input, through the data.

    `inputs` and `targets` are drawn as points, and the curve spans the inputs. `ax` is the
    matplotlib axes to draw on; without it, the plot gets axes of its own. A result of
    `least_squares` also gets the curve's 95% confidence band.

    >>> plot_curve(lambda t: 2 * t, [0, 1, 2], [0.1, 1.9, 4.2]).get_ylabel()
    'target'
    """
    x, y, (columns, _) = examples(inputs, targets)
    if x.size != len(x):
        raise ValueError(f"Expected one input in each row, to draw along, but got shape {x.shape}.")
    spread_out = x.min() > 0 and x.max() > 1000 * float(x.min()) and np.median(x) < x.max() / 20
    along = (np.geomspace if spread_out else np.linspace)(x.min(), x.max(), 400)
    rows = along.reshape(-1, *x.shape[1:])
    ax, curve = _axes(ax), _on_rows(predict, inputs)(rows)
    ax.plot(x.ravel(), y, "o", markersize=4, color=COLOURS[0])[0].set_label("data")
    ax.plot(along, curve, color=COLOURS[5])[0].set_label("model")  # once, for all the outputs
    if hasattr(predict, "band"):
        _shade(ax, along, *predict.band(rows))
    ax.set_xscale("log" if spread_out else "linear")
    name = columns[0] if columns else getattr(inputs, "name", None) or "input"
    return _labelled(ax, name, getattr(targets, "name", None) or "target")


def _shade(ax: Any, along: Array, low: Array, high: Array) -> None:
    """A band for each output. Where the data leave the weights open, there is none to draw."""
    if np.isfinite(low).any():
        look = {"color": COLOURS[5], "alpha": 0.25, "linewidth": 0}
        for k, edges in enumerate(np.dstack([x.reshape(len(along), -1).T for x in (low, high)])):
            ax.fill_between(along, *edges.T, label=None if k else "95% confidence", **look)


def _axes(ax: Any) -> Any:
    """`ax`; or the current axes, while they are empty; or those of a new figure."""
    if ax is not None:
        return ax
    pyplot = import_extra("matplotlib.pyplot", "Plotting")
    return pyplot.figure().gca() if pyplot.gca().has_data() else pyplot.gca()


def _owner(predict: Any) -> Any:
    return getattr(predict, "__self__", predict)


def _on_rows(predict: Any, inputs: Any) -> Any:
    """A closure takes one example. What was trained takes rows, with their columns' names."""
    if not hasattr(_owner(predict), "predict") and not isinstance(predict, Predictor):
        return partial(mapcar, predict)
    f = getattr(predict, "predict", predict)
    if hasattr(inputs, "iloc") and hasattr(inputs, "columns"):
        return lambda rows: f(type(inputs)(rows, columns=inputs.columns))
    return f


def _labelled(ax: Any, across: Any, up: Any) -> Any:
    """A column's name stays text, even with dollar signs in it."""
    ax.set_xlabel(str(across), parse_math=False)
    ax.set_ylabel(str(up), parse_math=False)
    ax.legend()
    return ax
