"""The race's data: real files from a folder, or generated stand-ins of the same shapes."""

from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer


def _classes(n, d, c, seed=0):
    """Overlapping classes with a slowly decaying spectrum, as 8-bit pixels."""
    rng, rank = np.random.default_rng(seed), min(d, 150)
    y = rng.integers(c, size=n)
    latent = (rng.normal(size=(c, rank))[y] + rng.normal(size=(n, rank))) / np.arange(
        1, rank + 1
    ) ** 0.6
    X = latent.astype(np.float32) @ rng.normal(size=(rank, d)).astype(np.float32)
    X += 0.3 * rng.standard_normal((n, d), np.float32)
    return np.clip(80 + 50 * X / X.std(), 0, 255).astype(np.uint8), y


def _documents(n=18846, d=28768, c=20):
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(c, size=n))
    topics = rng.gamma(0.3, size=(c, d)) / np.arange(20, d + 20)
    words = np.concatenate(
        [rng.choice(d, 95 * np.sum(y == j), p=t / t.sum()) for j, t in enumerate(topics)]
    )
    return sparse.csr_array((np.ones(len(words)), (np.repeat(np.arange(n), 95), words)), (n, d)), y


class Data:
    def __init__(self, folder=None):
        self.folder = folder and Path(folder)

    def _table(self, name, key, shape, c, labels="y"):
        if self.folder is None:
            return _classes(*shape, c)
        content = np.load(self.folder / f"{name}.npz")
        return content[key].reshape(shape), content[labels].astype(int) if labels else None

    def _pixels(self, *arguments):
        X, y = self._table(*arguments)
        return X / 255, y

    def mnist(self):
        return self._pixels("mnist", "X", (70000, 784), 10)

    def usps(self):
        return self._pixels("usps", "X", (9298, 256), 10)

    def orl(self):
        return self._pixels("orl_faces", "images", (400, 10304), 40)[0]

    def yale(self):
        return self._pixels("yaleb_48x42", "images", (2432, 2016), 38, None)[0]

    def letter(self):
        return self._table("letter", "X", (20000, 16), 26)[0].astype(np.float32)

    def pines(self):
        return self._table("indian_pines", "cube", (145 * 145, 200), 16, None)[0].astype(float)

    def adult(self):
        X, y = self._table("adult", "X", (48842, 108), 2)
        if self.folder is None:
            X, y = X > 100, y ^ (np.arange(len(y)) % 7 == 0)
        return (X - X.mean(axis=0)) / X.std(axis=0), y

    def eeg(self):
        if self.folder is not None:
            return self._table("eeg_eeglab", "X", (30504, 32), 0, None)[0].astype(float)
        rng = np.random.default_rng(0)
        return rng.standard_t(np.linspace(4, 40, 32), (30504, 32)) @ rng.normal(size=(32, 32))

    def news(self):
        if self.folder is None:
            counts, y = _documents()
        else:
            counts = sparse.load_npz(self.folder / "news20_counts.npz")
            y = np.load(self.folder / "news20_labels.npz")["y"]
        X = sparse.csr_matrix(TfidfTransformer().fit_transform(counts))
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
        return X, y
