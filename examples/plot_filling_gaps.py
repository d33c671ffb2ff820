"""
Filling gaps
============

Four pixels in ten are missing from every digit. Each model is fitted on the gappy
images alone.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import ca_learn as ca

X = load_digits().data
hidden = np.random.default_rng(0).random(X.shape) < 0.4
gappy = np.where(hidden, np.nan, X)
rows = {"Truth": X, "Given": gappy, "Column means": np.where(hidden, np.nanmean(gappy, axis=0), X)}
rows["PPCA"] = ca.PPCA(20).fit(gappy).impute(gappy)

_, axes = plt.subplots(4, figsize=(8, 4.4), layout="constrained")
for ax, (name, images) in zip(axes, rows.items(), strict=True):
    error = np.sqrt(np.mean((images - X)[hidden] ** 2))
    ax.imshow(
        np.hstack(images[:12].reshape(-1, 8, 8)),
        cmap=plt.cm.gray_r.with_extremes(bad="#F5D9A0"),
        vmin=0,
        vmax=16,
    )
    ax.set_title(f"{name}: error {error:.2f}" if error > 0 else name, loc="left", fontsize=10)
    ax.set_axis_off()
plt.show()
