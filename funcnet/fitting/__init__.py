"""This package runs `fit` and `training`: batches, epochs, early stopping and progress."""
