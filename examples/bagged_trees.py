"""Bagged decision trees on Fashion-MNIST: four processes, one copy of the images."""

import numpy as np
import shmds
from shmds.sklearn import BaggingClassifier
from sklearn.tree import DecisionTreeClassifier

FOLDER = "/usr/share/datasets/fashion-mnist"


def load(part: str) -> shmds.Dataset:
    """Trees take float32, so the images are widened once, straight into shared memory."""
    files = {
        "X": f"{FOLDER}/{part}-images-idx3-ubyte.gz",
        "y": f"{FOLDER}/{part}-labels-idx1-ubyte.gz",
    }
    with shmds.load(None, files) as stored:
        with shmds.build(None, len(stored), {"X": ("float32", (28, 28)), "y": "uint8"}) as draft:
            stored.gather("X", stored.rows, out=draft["X"], dtype="float32")
            draft["y"][:] = stored["y"]
        return draft.dataset


def main() -> None:
    train, test = load("train"), load("t10k")
    tree = DecisionTreeClassifier(max_depth=14, max_features=12)
    model = BaggingClassifier(tree, n_estimators=8, oob_score=True, n_jobs=4, random_state=7)
    model.fit(train["X"], train["y"])

    chances, spread = model.predict_proba(test["X"], return_std=True)
    right = model.classes_[chances.argmax(axis=1)] == test["y"]
    doubt = spread.max(axis=1)
    print("members' out-of-bag accuracy:", np.round(model.oob_scores_, 3))
    print(f"ensemble: out-of-bag accuracy {model.oob_score_:.4f}, test accuracy {right.mean():.4f}")
    print(
        f"members' spread: {doubt[right].mean():.3f} if right, {doubt[~right].mean():.3f} if wrong"
    )


if __name__ == "__main__":
    main()
