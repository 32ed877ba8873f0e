"""Random programs in the part of Common Lisp that `unquote` reads. Each is a function of `a`.

There are few names, so that they often shadow each other. Every program ends, and gives a number.
"""

import random
from typing import NamedTuple

NAMES, FUNCTIONS = ["a", "b", "c", "*s*"], ["f", "g"]
ATOMS = ["0", "1", "2", "-3", "1/3", "-5/2", "0.5", "1.25d0", "-2.0", "pi"]


class Writer(NamedTuple):
    rng: random.Random
    depth: int = 4
    names: tuple = ("a", "*s*")
    functions: tuple = ("top",)  # each takes (x &optional y &key k)

    def inner(self, *names, functions=()):
        return Writer(self.rng, self.depth - 1, self.names + names, self.functions + functions)

    def fill(self, template):
        """Put a number at each N, a truth value at each T, and a list at each L."""
        makers = {"N": Writer.number, "T": Writer.truth, "L": Writer.list}
        return "".join(makers[x](self.inner()) if x in makers else x for x in template)

    def number(self):
        if self.depth <= 0:
            return self.rng.choice([*ATOMS, *self.names * 3])
        return self.rng.choice(
            [self.formula] * 4 + [self.let, self.local, self.call, self.closure]
        )()

    def formula(self):
        templates = """(+ N N N); (- N N); (- N); (* N N); (/ N (1+ (abs N))); (1- N); (max N N N);
            (min N N); (expt (max -2 (min 2 N)) 3); (tanh (float N 1d0)); (sin (* 1.0 N)); (+);
            (if T N N); (cond (T N) (T N) (t N)); (or (and T N) N); (or (when T N) (unless T N) N);
            (or (cond (T 1) ((first L))) 0); (if N N N); (progn N N); (length L); (apply #'+ N L);
            (reduce #'+ L); (reduce #'- L :initial-value N); (or (nth 1 L) N); (or (car L) N)"""
        return self.fill(self.rng.choice(templates.split(";")).strip())

    def truth(self):
        templates = "(< N N);(> N N N);(>= N N);(= 1 (length L));(/= N 7 N);(null L);(not N);t;nil"
        more = ";(and T T);(or T T);(not T)" * (self.depth > 0)
        return self.fill(self.rng.choice((templates + more).split(";")))

    def list(self):
        if self.depth <= 0:
            return self.rng.choice(["nil", "'()", "'(1 2.5 1/2)", "(list a 2)"])
        x, y = self.rng.sample(NAMES, 2)
        if self.rng.random() < 0.3:
            return f"(mapcar (lambda ({x} {y}) {self.inner(x, y).number()}) {self.fill('L L')})"
        templates = (
            "(list N N N);(cons N L);(rest L);(cdr L);(append L L);(reverse L);(copy-list L)"
        )
        return self.fill(self.rng.choice(templates.split(";")))

    def let(self):
        x, y = self.rng.sample(NAMES, 2)
        kind = self.rng.choice(["let", "let*"])
        second = self.inner(*[x] * (kind == "let*")).number()
        return f"({kind} (({x} {self.fill('N')}) ({y} {second})) {self.inner(x, y).number()})"

    def function(self):
        x, y = self.rng.sample(NAMES, 2)
        defaults = f"&optional ({y} {self.inner(x).number()}) &key (k {self.inner(x, y).number()})"
        return f'({x} {defaults}) "A docstring." {self.inner(x, y, "k").number()}'

    def local(self):
        name = self.rng.choice(FUNCTIONS)
        if self.rng.random() < 0.5:
            return f"(flet (({name} {self.function()})) {self.inner(functions=(name,)).call()})"
        step = self.inner("n", "b").number()
        tail = self.rng.choice([f"(go-on (1- n) {step})", f"(+ {step} (go-on (1- n) b))"])
        return f"(labels ((go-on (n b) (if (<= n 0) b {tail}))) (go-on 3 {self.fill('N')}))"

    def call(self):
        if not self.functions:
            return self.formula()
        name, arguments = self.functions[-1], self.rng.choice(["N", "N N", "N N :k N"])
        head = self.rng.choice([name, f"funcall #'{name}"])
        return f"({head} {self.fill(arguments)})"

    def closure(self):
        x, y = self.rng.choice(NAMES), self.rng.choice(NAMES)
        made = f"((lambda ({x}) (lambda ({y}) {self.inner(x, y).number()})) {self.fill('N')})"
        return f"(let ((h {made})) (let (({x} 7)) (funcall h {self.fill('N')})))"


def lisp_program(seed):
    """The text, whose last form defines `main`."""
    rng = random.Random(seed)
    top = Writer(rng, 3, ("*s*", "a"), ()).function()
    main = Writer(rng).number()
    return f"(defparameter *s* 2) (let ((a 4)) (defun top {top})) (defun main (a) {main})"
