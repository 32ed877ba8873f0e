"""This package runs machine code in an arena of memory, on one thread or several."""
