"""
Eigenfaces, parts and sparse codes
==================================

Three bases for 100 faces. PCA's are global and signed, NMF's add up from parts, and
sparse coding's atoms are whole faces of which each image uses a few.
"""

import matplotlib.pyplot as plt
from skimage.data import lfw_subset

import ca_learn as ca

faces = lfw_subset()[:100].reshape(100, -1)
models = {
    "PCA": ca.PCA(12).fit(faces),
    "NMF": ca.NMF(12).fit(faces),
    "Sparse coding": ca.SparseCoding(12, random_state=0).fit(faces - faces.mean(axis=0)),
}
_, axes = plt.subplots(3, figsize=(7, 8), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    ca.plot.components(model, (25, 25), ax=ax).set_title(name, loc="left")
plt.show()
