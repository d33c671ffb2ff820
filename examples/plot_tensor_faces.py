"""
TensorFaces
===========

Twenty faces under generated lights. Trained on every other light, TensorFaces
recognises people under the rest, where the nearest image in eigenface space mostly
shares the light.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage.data import lfw_subset
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import ca_learn as ca

v, u = np.indices((25, 25)) / 12 - 1
angles = np.linspace(0, 2 * np.pi, 10, endpoint=False)[:, None, None]
lights = np.maximum(0.15 + u * np.cos(angles) + v * np.sin(angles), 0.03)
images = (lfw_subset()[:20, None] * lights).reshape(200, -1)
person, light = np.indices((20, 10)).reshape(2, -1)
train = light % 2 == 0

model = ca.TensorFaces().fit(images[train], person[train], conditions=light[train])
eigenfaces = make_pipeline(ca.PCA(20), KNeighborsClassifier(1)).fit(images[train], person[train])
scores = [m.score(images[~train], person[~train]) for m in (model, eigenfaces)]

_, ax = plt.subplots(figsize=(8, 2.9), layout="constrained")
ax.imshow(np.block([list(row) for row in images[:30].reshape(3, 10, 25, 25) ** 0.6]), cmap="gray")
ax.set_title("Under unseen lights: TensorFaces {:.0%}, eigenfaces {:.0%}".format(*scores))
ax.set_axis_off()
plt.show()
