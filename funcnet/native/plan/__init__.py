"""Planning: where each array lies, which nodes share a kernel, and the order of the jobs."""
