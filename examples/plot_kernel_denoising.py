"""
Denoising by kernel PCA
=======================

Both models learn from clean digits, then rebuild noisy ones that they have not seen.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import ca_learn as ca

train, clean = np.split(load_digits().data / 16, [1200])
noisy = clean + np.random.default_rng(0).normal(0, 0.3, clean.shape)
kernel = ca.KernelPCA(100, kernel="rbf", gamma=0.05, fit_inverse_transform=True, alpha=0.01)
rows = {"Clean": clean, "Noisy": noisy}
for model in ca.PCA(20), kernel:
    rows[type(model).__name__] = model.fit(train).inverse_transform(model.transform(noisy))

_, axes = plt.subplots(4, figsize=(8, 4.4), layout="constrained")
for ax, (name, images) in zip(axes, rows.items(), strict=True):
    ax.imshow(np.hstack(images[:12].reshape(-1, 8, 8)), cmap="gray_r", vmin=0, vmax=1)
    ax.set_title(
        f"{name}: squared error {np.mean((images - clean) ** 2):.3f}", loc="left", fontsize=10
    )
    ax.set_axis_off()
plt.show()
