"""This demo reads a neuron in Lisp, trains it, and hands it back to SBCL."""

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


def read_lisp() -> Any:
    make_neuron = fn.unquote("""
        (defun make-neuron (weights)
          (lambda (inputs)
            (tanh (reduce #'+ (mapcar #'* inputs weights)))))""")
    print(f"{INPUTS} gives {make_neuron(WEIGHTS)(INPUTS):.4f}")
    return make_neuron


def differentiate(make_neuron: Any) -> None:
    def output(weights: Any, inputs: Any) -> Any:
        return make_neuron(weights)(inputs)

    example = np.array(WEIGHTS), np.array(INPUTS)
    slopes: Any = fn.quote(fn.gradient(output), *example)
    print(slopes, slopes(*example).round(4), sep="\n")


def as_machine_code(make_neuron: Any) -> None:
    native = fn.compiled(make_neuron(np.array(WEIGHTS)), np.array(INPUTS))
    print(in_columns(instructions(native)[:15]))
    print(f"... and so on. They give {native(np.array(INPUTS)):.4f}")


def train(make_neuron: Any, seed: int) -> fn.Fit:
    rectangles, averages = fn.rectangles(1000, seed=seed)
    problem = make_neuron, np.array(WEIGHTS), rectangles, np.tanh(averages)
    result = fn.fit(*problem, optimizer=fn.adam(0.02), epochs=100)
    print(result)
    return result


def as_lisp(result: fn.Fit, path: Path) -> None:
    fn.export(result, path)
    print(f"Wrote {path.name}. In Python, {INPUTS} gives")
    print(result.predict(INPUTS))


def in_sbcl(path: Path) -> None:
    code = f"(princ (predict #({' '.join(f'{x}d0' for x in INPUTS)})))"
    sbcl = ["sbcl", "--noinform", "--non-interactive", "--no-userinit"]
    print(code)
    command = [*sbcl, "--load", str(path), "--eval", code]
    print(subprocess.check_output(command, text=True).strip())


def hand_back(talk: Talk, result: fn.Fit, path: Path) -> None:
    words = """export writes the trained neuron as Common Lisp again."""
    talk.step(words, as_lisp, result, path)
    if not shutil.which("sbcl"):
        return say(f"One more step runs {path.name}, and needs SBCL installed.")
    words = """SBCL has never heard of funcnet, and gives the same answer."""
    talk.step(words, in_sbcl, path)


def run(talk: Talk) -> None:
    words = """Here is a neuron in Common Lisp: a closure over its weights.
        unquote reads it, and a Lisp closure is then a Python closure."""
    make_neuron = talk.step(words, read_lisp)
    words = """Code is data. gradient rewrites the neuron into its slope along
        each weight, with a rule for each operator, and quote prints that."""
    talk.step(words, differentiate, make_neuron)
    words = """compiled is one more rewrite: into instructions for this
        processor. Here are the first few."""
    talk.step(words, as_machine_code, make_neuron)
    words = """fit trains it as machine code, by steps of adam, to give the tanh
        of the average of each of the rectangles."""
    result = talk.step(words, train, make_neuron, talk.seed)
    with TemporaryDirectory() as folder:
        hand_back(talk, result, Path(talk.out or folder, "neuron.lisp"))


if __name__ == "__main__":
    run(Talk())
