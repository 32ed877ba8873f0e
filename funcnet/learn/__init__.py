"""Learning: from secant slopes and random guesses to natively compiled backpropagation."""
