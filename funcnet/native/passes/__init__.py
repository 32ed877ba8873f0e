"""The compiler's passes, each of which rewrites an expression into another."""
