"""Neurons, layers, activations and losses, in plain NumPy."""
