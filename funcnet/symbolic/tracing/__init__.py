"""From a Python function to an expression: the tracer, and NumPy as macros over the primitives."""
