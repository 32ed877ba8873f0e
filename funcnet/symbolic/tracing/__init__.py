"""The tracer, which turns a call of a Python function into an expression."""
