"""
Two views by CCA
================

What do the top and the bottom of a handwritten digit have in common? The correlations
shown are on held-out digits.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import ca_learn as ca

X, y = load_digits(return_X_y=True)
top, bottom = np.hsplit(X, 2)
_, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for ax, model in zip(axes, [ca.CCA(2), ca.KernelCCA(2, alpha=3)], strict=True):
    model.fit(top[::2], bottom[::2])
    ca.plot.canonical_pairs(model, top[1::2], bottom[1::2], y[1::2], ax=ax)
    ax.set_title(type(model).__name__, loc="right")
plt.show()
