"""Scripts for a talk. Each runs on its own, so it can be copied and changed."""
