"""This package plans where each array lies, which nodes share a kernel, and the order of jobs."""
