"""Expressions as machine code. This compiler sees primitives, and knows nothing of networks."""
