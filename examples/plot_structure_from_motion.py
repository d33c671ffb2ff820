"""
Structure from motion
=====================

Tomasi and Kanade's factorisation. Points tracked through orthographic views form a
matrix of rank three. PCA gives shape and cameras up to a linear map, which the
cameras' orthonormal axes then fix.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

import ca_learn as ca

rng, t = np.random.default_rng(0), np.linspace(0, 6 * np.pi, 120)
shape = np.c_[np.cos(t), np.sin(t), t / 6]
cameras = Rotation.random(12, rng=rng).as_matrix()[:, :2]
tracks = shape @ cameras.reshape(-1, 3).T + rng.normal(0, 0.01, (120, 24))

pca = ca.PCA(3).fit(tracks)
i, j = pca.components_.T[0::2], pca.components_.T[1::2]
# Each frame asks that i'Ni = j'Nj = 1 and i'Nj = 0 of a symmetric N = QQ'.
equations = np.vstack(
    [
        (a[:, :, None] * b[:, None] + b[:, :, None] * a[:, None]) / 2
        for a, b in [(i, i), (j, j), (i, j)]
    ]
)
N = np.linalg.lstsq(equations.reshape(-1, 9), np.repeat([1, 1, 0], 12))[0].reshape(3, 3)
found = pca.transform(tracks) @ np.linalg.inv(np.linalg.cholesky(N)).T

figure = plt.figure(figsize=(9, 4), layout="constrained")
views = figure.add_subplot(121, title="Three of the twelve views", aspect="equal")
for frame in range(3):
    views.plot(
        *(tracks[:, 2 * frame : 2 * frame + 2] + np.array([4 * frame, 0])).T, ".", markersize=3
    )
title = f"Distances recovered to {np.abs(pdist(found) - pdist(shape)).max():.3f}"
figure.add_subplot(122, projection="3d", title=title).plot(
    *ca.PCA().fit_transform(found).T[::-1], ".-"
)
plt.show()
