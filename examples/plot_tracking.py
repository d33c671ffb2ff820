"""
Tracking
========

A target drifts at a slowly changing velocity and is lost for a while. The filter uses
only the past; the smoother bridges the gap. The sensor's noise is learned.
"""

import matplotlib.pyplot as plt
import numpy as np

import ca_learn as ca

rng = np.random.default_rng(4)
path = rng.normal(0, 0.1, (150, 2)).cumsum(axis=0).cumsum(axis=0) + np.arange(150)[:, None] * [1, 0]
seen = path + rng.normal(0, 2, path.shape)
seen[70:95] = np.nan
model = ca.KalmanFilter(
    transition=np.eye(4) + np.eye(4, k=2),  # position gains velocity
    observation=np.eye(2, 4),
    transition_cov=np.diag([0, 0, 0.01, 0.01]),
    initial_mean=np.zeros(4),
    initial_cov=1e6 * np.eye(4),
).fit(seen)

_, ax = plt.subplots(figsize=(8, 4), layout="constrained")
ax.plot(*seen.T, ".", color="0.65", label="readings")
ax.plot(*path.T, "k:", label="truth")
ax.plot(*model.filter(seen)[0].T[:2], label="filtered")
ax.plot(*model.smooth(seen)[0].T[:2], label="smoothed")
ax.set(
    xlabel="x",
    ylabel="y",
    title=f"Learned noise: {np.diag(model.observation_cov_).mean() ** 0.5:.2f} (truly 2)",
)
ax.legend(frameon=False)
plt.show()
