"""
The cocktail party
==================

Three microphones each hear a blend of three sources. PCA only decorrelates the
recordings; ICA recovers the sources.
"""

import matplotlib.pyplot as plt
import numpy as np

import ca_learn as ca

t, rng = np.linspace(0, 8, 2000), np.random.default_rng(0)
sources = np.c_[np.sin(5 * t), np.sign(np.sin(7.3 * t)), rng.laplace(size=len(t)) / 2]
heard = sources @ [[1, 0.5, 1.5], [1, 2, 1], [1, 1, 2]]
panels = {
    "Microphones": heard,
    "PCA": ca.PCA().fit_transform(heard),
    "FastICA": ca.FastICA(random_state=0).fit_transform(heard),
}
_, axes = plt.subplots(1, 3, figsize=(10, 3.4), layout="constrained")
for ax, (name, signals) in zip(axes, panels.items(), strict=True):
    ax.plot(t, signals / np.abs(signals).max(axis=0) - [0, 2.2, 4.4], linewidth=0.7)
    ax.set(title=name, xlabel="Seconds", yticks=[])
plt.show()
