"""Real data that tests and benchmarks read from outside the project."""

import gzip
from pathlib import Path

import numpy as np

SHARED = Path(__file__).parents[2] / "shared" / "data"
FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


def fashion(part):
    """Zalando Research's Fashion-MNIST, "train" or "t10k": float32 pixels to 1, and labels."""

    def read(kind, header):
        with gzip.open(FASHION / f"{part}-{kind}-ubyte.gz") as file:
            return np.frombuffer(file.read(), np.uint8, offset=header)

    pixels = read("images-idx3", 16).reshape(-1, 784)
    return np.divide(pixels, 255, dtype=np.float32), read("labels-idx1", 8).astype(int)


def table(name):
    """Raw inputs and targets of "digits", "penguins" or "wine"."""
    if name == "digits":
        from sklearn.datasets import load_digits

        return load_digits(return_X_y=True)
    import pandas as pd

    if name == "wine":
        frame = pd.read_csv(SHARED / "tables" / "winequality-red.csv", sep=";")
        return frame.drop(columns="quality").to_numpy(), frame["quality"].to_numpy(float)
    frame = pd.read_csv(SHARED / "tables" / "penguins.csv").dropna()
    return pd.get_dummies(frame.drop(columns="species")).to_numpy(float), frame[
        "species"
    ].to_numpy()
