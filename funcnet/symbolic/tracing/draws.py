"""This makes random numbers by hashing a key: in training, the seed, step, row, turn and use.

So a run can be resumed, and a gradient's second pass over a loop finds the same numbers.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from funcnet.released import migrate
from funcnet.symbolic.errors import scoped
from funcnet.symbolic.expression.elementwise import hash_value
from funcnet.symbolic.expression.intervals import Interval
from funcnet.symbolic.expression.lookup import arange
from funcnet.symbolic.expression.nodes import INT, Array, DType, Node, Shape, apply, cast, literal
from funcnet.symbolic.tracing.trace import Stream, active, current, lift
from funcnet.symbolic.tracing.tracer import is_traced, traced


def hashed(key: Any, number: Any) -> Array:
    """A new key for each whole `number`. Either may be plain or traced."""
    if is_traced(key) or is_traced(number):
        return traced(apply("hash", lift(key), lift(number)))
    with np.errstate(over="ignore"):
        return hash_value(np.asarray(key, INT), np.asarray(number, INT))


def random_bits(key: Array, shape: Shape, count: int, use: int = 0) -> Array:
    """Whole numbers below `2**count`, which depend only on the key, their places and their use."""
    places = traced(arange(shape)) if is_traced(key) else np.arange(np.prod(shape)).reshape(shape)
    bits: Array = hashed(key, places + (use << 56)) & (2**count - 1)
    return bits


def uniform_from(key: Array, shape: Shape, dtype: DType, use: int = 0) -> Array:
    """Numbers from 0 to below 1, with as many random bits as `dtype` holds."""
    count = np.finfo(dtype).nmant + 1
    bits = random_bits(key, shape, count, use)
    floats = traced(cast(lift(bits), dtype)) if is_traced(bits) else bits.astype(dtype)
    return floats * 2.0**-count


def normal_from(key: Array, shape: Shape, dtype: DType) -> Array:
    """Standard normal numbers, by Box and Muller's method."""
    radius, angle = (uniform_from(key, shape, dtype, use) for use in (1, 2))
    normal: Array = np.sqrt(-2 * np.log(1 - radius)) * np.cos(2 * np.pi * angle)
    return normal


@scoped
def drawing(stream: Stream) -> Iterator[None]:
    """Make `dropout` and `noise` draw from `stream`, inside the `with` block."""
    trace = current()
    around, trace.stream, trace.draws = (trace.stream, trace.draws), stream, 0
    try:
        yield
    finally:
        trace.stream, trace.draws = around


@scoped
def in_step(precision: DType, seed: Node, step: Node) -> Iterator[None]:
    """Set the precision and the random stream for tracing one training step."""
    trace, zero = current(), literal(0, INT)
    around, trace.precision = trace.precision, precision
    trace.intervals[step] = Interval(0, 2**53)  # steps, which no run will come near
    try:
        with drawing(Stream(apply("hash", apply("hash", zero, seed), step), zero)):
            yield
    finally:
        trace.precision = around


def draw_apart(number: Node) -> None:
    """From now on in this call, give other numbers for each value of `number`."""
    trace = current()
    if trace.stream:
        trace.stream = trace.stream._replace(key=apply("hash", trace.stream.key, number))


def next_key() -> Array | None:
    """A key that no other call gets; or None, outside training."""
    if (trace := active.get()) is None:
        return None
    trace.draws += 1
    if trace.stream is None:
        return None
    # Rows and turns count up from 0, so draws count down.
    return traced(apply("hash", trace.stream.key, -(trace.stream.draws_before + trace.draws)))


migrate(__name__)
