"""Models as files that need no funcnet. Each language is one table over the primitives."""
