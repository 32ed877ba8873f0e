"""Exported files, run by the real things."""

import runpy
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

import funcnet as fn
from funcnet.export.exportable import Exportable
from funcnet.symbolic.trees import leaves, structure_of

SUFFIXES = [".py", ".onnx"]


def session_of(path):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    onnx.checker.check_model(str(path), full_check=True)
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return runtime.InferenceSession(path, options, ["CPUExecutionProvider"])


def exported(suffix, f, *example_args):
    """A closure that runs the file, and gives the leaves of its result."""
    if suffix == ".onnx":
        pytest.importorskip("onnx")
    with TemporaryDirectory() as folder:
        fn.export(f, path := Path(folder, "model" + suffix), *example_args)
        if suffix == ".py":
            predict = runpy.run_path(str(path))["predict"]
            return lambda *args: leaves(predict(*args))
        session = session_of(path)
    types = {"tensor(float)": np.float32, "tensor(double)": float, "tensor(int64)": np.int64}

    def run(*args):
        pairs = zip(session.get_inputs(), leaves(args), strict=True)
        return session.run(None, {x.name: np.asarray(a, types[x.type]) for x, a in pairs})

    return run


def over_rows(suffix, f, *example_args):
    """The file that a model would have if its closure were `f`: it takes rows of each argument."""
    with pytest.MonkeyPatch.context() as patch:
        program = Exportable(fn.quote(f, *example_args), takes_rows=True)
        patch.setattr(sys.modules[Exportable.__module__], "exportable", lambda *_: program)
        return exported(suffix, f)


def assert_same(found, wanted, tolerance=1e-12):
    for a, b in zip(found, map(np.asarray, leaves(wanted)), strict=True):
        np.testing.assert_allclose(np.asarray(a), b, tolerance, tolerance / 10, strict=True)


def with_outputs(build, *examples):
    """An expression whose outputs are the nodes that `build` makes of its variables."""
    f = fn.quote(lambda *args: args[0], *examples)
    outputs = tuple(build(*f.variables))
    return replace(f, outputs=outputs, result=structure_of(dict.fromkeys(range(len(outputs)), 0)))
