"""
Out of core with Dask
=====================

A million rows are made a chunk at a time and never held at once. PCA reads each chunk
once, and its transform stays lazy. With a distributed client, the same lines run on a
cluster.
"""

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np

import ca_learn as ca

rng, mixing = da.random.default_rng(0), np.random.default_rng(0).normal(size=(4, 30))
X = rng.normal(size=(10**6, 4), chunks=(10**5, 4)) @ mixing + rng.normal(
    size=(10**6, 30), chunks=(10**5, 30)
)
pca = ca.PCA(10).fit(X)
print(pca.transform(X))
ca.plot.scree(pca)
plt.show()
