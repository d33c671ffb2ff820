"""
Segmentation by normalised cut
==============================

Pixels are nodes, joined to their neighbours more weakly where the brightness changes.
Cutting that graph finds the coins.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter
from skimage.data import coins
from skimage.segmentation import mark_boundaries
from sklearn.feature_extraction.image import img_to_graph

import ca_learn as ca

image = gaussian_filter(coins()[160:] / 255, 2)[::3, ::3]
graph = img_to_graph(image).tocsr()
graph.setdiag(0)
graph.data = np.exp(-4 * graph.data / graph.data.std()) + 1e-3
model = ca.SpectralClustering(14, affinity="precomputed", assign_labels="cluster_qr")
regions = model.fit_predict(graph).reshape(image.shape).repeat(3, 0).repeat(3, 1)

_, ax = plt.subplots(figsize=(8, 3.2), layout="constrained")
ax.imshow(mark_boundaries(coins()[160:], regions[:143], color=(0.9, 0.6, 0), mode="thick"))
ax.set_axis_off()
plt.show()
