"""This package compiles expressions to machine code. It knows nothing of networks."""
