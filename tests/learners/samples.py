import numpy as np


def table(rows=600, features=5, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, features)).astype(np.float32)
    amount = 3.0 * X[:, 0] - X[:, 1] + random.normal(size=rows) / 4
    return {"X": X, "amount": amount, "kind": np.digitize(amount, [-1, 1])}
