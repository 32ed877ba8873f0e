"""Every row, in its group."""

from tests.benchmarks import (
    calls,
    curves,
    exports,
    fit_options,
    loops,
    program_rows,
    real_work,
    workloads,
)
from tests.benchmarks.loop_rows import loop_row
from tests.benchmarks.training import training_row


def groups(seed=0, small=False):
    looping = loops.groups(seed, small).items()
    return {
        "training": [training_row(w) for w in workloads.FIXED],
        "drawn": [training_row(w) for w in workloads.drawn(seed)],
        **{group: [loop_row(w) for w in members] for group, members in looping},
        "programs": program_rows.rows(small),
        "steps": fit_options.FOLDS,
        "curves": curves.rows(small),
        "calls": [*calls.ROWS, real_work.STORAGE],
        "estimators": real_work.ESTIMATORS,
        "onnx": exports.ROWS,
        "options": fit_options.OPTIONS,
        "processes": [*fit_options.CROWDED, real_work.CLUSTER],
    }


def rows(seed=0, small=False):
    return {row.name: row for members in groups(seed, small).values() for row in members}
