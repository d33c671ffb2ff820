"""
PCA against LDA against OCA
===========================

Wines in their raw units. PCA follows the column with the largest numbers. LDA uses the
labels. OCA, without them, finds what the columns share beside what is each one's own.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine

import ca_learn as ca

X, y = load_wine(return_X_y=True)
_, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
for ax, model in zip(axes, [ca.PCA(2), ca.LinearDiscriminantAnalysis(), ca.OCA(2)], strict=True):
    ca.plot.embedding(model.fit(X, y), X, y, ax=ax).set_title(type(model).__name__)
plt.show()
