"""The evaluator of Lisp's special forms, after section 4.1.7 of Abelson and Sussman's book.

`analyze` turns a form into a function of an environment. So a fault in any part of a text is
found when it is read, and running it looks at no syntax. A call in tail position is returned as a
`TailCall`, and `finished` makes it.
"""

from collections.abc import Sequence
from functools import partial

from funcnet.symbolic.lisp.library import connective
from funcnet.symbolic.lisp.printer import Form
from funcnet.symbolic.lisp.reader import FormError, List, Symbol
from funcnet.symbolic.lisp.scopes import Code, Environment, Scope, datum, misuse, parameters_of
from funcnet.symbolic.lisp.values import (
    Procedure,
    TailCall,
    Value,
    choose,
    finished,
    is_nil,
    is_undecided,
)


def analyze(form: Form, scope: Scope) -> Code:
    try:
        return _analyze(form, scope)
    except FormError as error:
        raise error.at(form) from None


def _analyze(form: Form, scope: Scope) -> Code:
    match form:
        case Symbol() if scope.is_variable(form):
            return scope.variable(form)
        case ["quote", Symbol() as name] if scope.is_function(name):
            return scope.top_level().function(name)
        case ["quote", quoted]:
            return constant(datum(quoted))
        case ["function", Symbol() as name]:
            return scope.function(name)
        case ["lambda", List() as names, *body] | ["function", ["lambda", List() as names, *body]]:
            return procedure(names, body, scope)
        case ["if", test, yes, *no] if len(no) <= 1:
            return choice([[test, yes], [True, *(no or [False])]], scope)
        case ["when", test, *body]:
            return choice([[test, False, *body]], scope)
        case ["unless", test, *body]:
            return choice([[test, False], [True, False, *body]], scope)
        case ["cond", *clauses] if all(isinstance(x, list) and x for x in clauses):
            return choice(clauses, scope)
        case ["and" | "or" as name, *operands]:
            return connective(name, operands, [analyze(x, scope) for x in operands], scope.calls)
        case ["progn", *body]:
            return sequence(body, scope)
        case ["let" | "let*" as kind, List() as bindings, *body]:
            return let(bindings, body, scope, in_turn=kind == "let*")
        case ["flet" | "labels" as kind, List() as definitions, *body]:
            return local_functions(definitions, body, scope, recursive=kind == "labels")
        case ["defun", Symbol() as name, List() as names, *body]:
            return scope.define_function(name, procedure(names, body, scope))
        case ["defparameter" | "defvar" as kind, Symbol() as name, value, *text] if not text[1:]:
            return scope.define_variable(name, analyze(value, scope), again=kind != "defvar")
        case ["defvar", Symbol() as name]:
            return scope.define_variable(name, None, again=False)
        case [["lambda", *_] as f, *arguments]:
            return call(analyze(f, scope), arguments, scope, form)
        case [Symbol() as name, *arguments]:
            scope.check_call(form)
            return call(scope.function(name), arguments, scope, form)
        case [_, *_]:
            raise misuse(form)
    return constant(datum(form))


def constant(value: Value) -> Code:
    return lambda env: value


def call(operator: Code, arguments: Sequence[Form], scope: Scope, form: Form) -> Code:
    operands = [analyze(x, scope) for x in arguments]
    return lambda env: TailCall(operator(env), [finished(x(env)) for x in operands], form)


def choice(clauses: Sequence[Form], scope: Scope) -> Code:
    """Run the body of the first clause whose test is true. With no body, give the test's value."""
    steps = [
        (test, analyze(test, scope), body and sequence(body, scope)) for test, *body in clauses
    ]

    def run(env: Environment, first: int = 0) -> Value:
        for i in range(first, len(steps)):
            test, condition, body = steps[i]
            try:
                if not is_nil(value := finished(condition(env))):
                    then = body or constant(is_undecided(value) or value)
                    return choose(value, partial(then, env), partial(run, env, i + 1))
            except FormError as error:
                raise error.at(test) from None
        return False

    return run


def sequence(body: Sequence[Form], scope: Scope) -> Code:
    """Only the last form's value counts. Another may be a docstring, or may raise an error."""
    *others, last = [analyze(x, scope) for x in scope.undeclared(body)] or [constant(False)]

    def run(env: Environment) -> Value:
        for code in others:
            finished(code(env))
        return last(env)

    return run if others else last


def let(bindings: List, body: Sequence[Form], scope: Scope, *, in_turn: bool) -> Code:
    """In `let*` each value sees the names before it. In `let` it sees none of them."""
    inner, steps = scope.inner(), []
    for name, form in map(scope.binding, bindings):
        steps.append((analyze(form, inner if in_turn else scope), inner.bind(name)))
    rest = sequence(body, inner)

    def run(env: Environment) -> Value:
        values = (finished(code(env)) for code, _ in steps)
        for (_, assign), value in zip(steps, values if in_turn else list(values), strict=True):
            assign(env, value)
        return rest(env)

    return inner.restoring_specials(run)


def local_functions(
    definitions: List, body: Sequence[Form], scope: Scope, *, recursive: bool
) -> Code:
    """The functions of `labels` see each other. Those of `flet` don't."""
    inner, parts = scope.inner(), list(map(scope.definition, definitions))
    slots = [inner.bind_function(name) for name, _, _ in parts]
    makers = [procedure(names, forms, inner if recursive else scope) for _, names, forms in parts]
    rest = sequence(body, inner)

    def run(env: Environment) -> Value:
        env.update((slot, make(env)) for slot, make in zip(slots, makers, strict=True))
        return rest(env)

    return run


def procedure(names: List, body: Sequence[Form], scope: Scope) -> Code:
    """A closure is its code and the environment in which it was made."""
    inner, parameters, steps = scope.inner(in_function=True), parameters_of(names), []
    first = next(scope.globals.slots)
    for name, default in parameters.variables:
        steps.append((analyze(default, inner), inner.bind(name)))
    rest, free = sequence(body, inner), scope.free_in(inner, first)

    def run(outer: Environment, arguments: list[Value]) -> Value:
        env = {slot: outer[slot] for slot in free}
        for (default, assign), given in zip(steps, parameters.match(arguments), strict=True):
            assign(env, finished(default(env)) if given is ... else given)
        return rest(env)

    enter = inner.restoring_specials(run)
    return lambda env: Procedure(partial(enter, env), parameters.signature)
