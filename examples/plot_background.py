"""
Background subtraction
======================

In a video, the still scene under changing light has low rank, and what moves is sparse.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage.data import camera

import ca_learn as ca

scene = camera()[::8, ::8] / 255
video = scene * (1 + 0.3 * np.sin(np.arange(50) / 4))[:, None, None]
for t, frame in enumerate(video):
    frame[44:56, t : t + 6] = 1
model = ca.RobustPCA().fit(video.reshape(50, -1))

_, axes = plt.subplots(1, 3, figsize=(9, 3.3), layout="constrained")
panels = {"A frame": video, "Low rank": model.low_rank_, "Sparse": model.sparse_}
for ax, (name, frames) in zip(axes, panels.items(), strict=True):
    ax.imshow(frames[36].reshape(64, 64), cmap="gray", vmin=0, vmax=1.2)
    ax.set_title(name)
    ax.set_axis_off()
plt.show()
