"""Code is data: a neuron is quoted, rewritten, compiled and run as Lisp."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import funcnet as fn
from funcnet.demos.talk import Talk, say
from funcnet.native.compiled import instructions
from funcnet.present.terminal import in_columns

WEIGHTS = (0.5, -1.0, 2.0, 0.25)
INPUTS = (0.2, 0.5, 0.4, 0.7)
POINT = (0.1, 0.05)


def as_data() -> Any:
    neuron = fn.make_neuron(WEIGHTS, 0.1, fn.relu)
    code = fn.quote(neuron, np.array(INPUTS))
    print(code, *code.form, sep="\n")
    return neuron, code.form


def soften(form: Any) -> Any:
    match form:
        case ("relu", score):
            return ("tanh", soften(score))
        case tuple():
            return tuple(map(soften, form))
    return form


def rewrite(neuron: Any, form: Any) -> Any:
    softer = fn.unquote(soften(form))
    print(fn.quote(softer, np.array(INPUTS)))
    print(f"{neuron(INPUTS):.4f} becomes {softer(np.array(INPUTS)):.4f}")
    return softer


def differentiate(softer: Any) -> None:
    slopes: Any = fn.quote(fn.gradient(softer), np.array(INPUTS))
    print(slopes, slopes(np.array(INPUTS)).round(4), sep="\n")


def as_machine_code(neuron: Any) -> None:
    native = fn.compiled(neuron, np.array(INPUTS))
    print(in_columns(instructions(native)))
    print(f"They give {native(np.array(INPUTS)):.4f}")


def as_lisp(path: Path, seed: int) -> None:
    net = fn.network(fn.tanh, fn.softmax)
    problem = net, fn.random_weights([2, 16, 3]), *fn.spiral(300, seed=seed)
    result = fn.fit(*problem, loss=fn.cross_entropy, epochs=2000)
    fn.export(result, path)
    print(f"Wrote {path.name}. In Python, {POINT} gives")
    print(result.predict(POINT).tolist())


def in_sbcl(path: Path) -> None:
    code = f"(princ (predict #({POINT[0]}d0 {POINT[1]}d0)))"
    sbcl = ["sbcl", "--noinform", "--non-interactive", "--no-userinit"]
    print(code)
    command = [*sbcl, "--load", str(path), "--eval", code]
    print(subprocess.check_output(command, text=True).strip())


def leave_python(talk: Talk, path: Path) -> None:
    words = """What is data can leave Python. fit trains a network of tanh and
        softmax on the spiral, from random_weights to a low cross_entropy, and
        export writes it as Common Lisp."""
    talk.step(words, as_lisp, path, talk.seed)
    if not shutil.which("sbcl"):
        return say(f"One more step runs {path.name}, and needs SBCL installed.")
    words = """SBCL has never heard of funcnet, and gives the same
        probabilities."""
    talk.step(words, in_sbcl, path)


def run(talk: Talk) -> None:
    words = """quote runs a closure from make_neuron on stand-ins, and records
        what it computes; relu turns a negative score into 0. The record prints
        as Lisp, and its form is plain tuples."""
    neuron, form = talk.step(words, as_data)
    words = """A macro is a function from forms to forms. This one swaps relu
        for tanh, and unquote makes a closure of the result."""
    softer = talk.step(words, rewrite, neuron, form, using=[soften])
    words = """gradient is a rewrite too, with a rule for each operator. Here is
        the new neuron's slope along each input."""
    talk.step(words, differentiate, softer)
    words = """compiled is one more rewrite: into these instructions, for this
        processor. Find the first neuron's multiply, its sums and its max."""
    talk.step(words, as_machine_code, neuron)
    with TemporaryDirectory() as folder:
        leave_python(talk, Path(talk.out or folder, "spiral.lisp"))


if __name__ == "__main__":
    run(Talk())
