"""
A map from road distances
=========================

Generated towns are joined by winding roads. From the table of route lengths alone,
scaling recovers the map, up to rotation and reflection.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.sparse.csgraph import shortest_path
from sklearn.neighbors import kneighbors_graph

import ca_learn as ca

rng = np.random.default_rng(1)
towns = rng.uniform(size=(20, 2)) * [900, 500]
roads = kneighbors_graph(towns, 5, mode="distance")
roads.data *= rng.uniform(1, 1.2, roads.nnz)
model = ca.MDS(metric="precomputed").fit(shortest_path(roads, directed=False))

_, (truth, found, fit) = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
for i, j in zip(*roads.nonzero(), strict=True):
    truth.plot(*towns[[i, j]].T, color="0.8", linewidth=0.8)
names = list("ABCDEFGHIJKLMNOPQRST")
for name, place in zip(names, towns, strict=True):
    truth.text(*place, name, ha="center", va="center")
truth.set(title="The towns and roads", aspect="equal", xlabel="km")
ca.plot.shepard(model, ax=fit).set_title("The fit")
ca.plot.embedding(model, labels=names, ax=found).set_title("From the distances")
plt.show()
