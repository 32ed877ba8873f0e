"""`fit`, `training` and `least_squares`: batches, epochs, early stopping and progress."""
