"""
The SVM's margin, and its loss
==============================

The hinge is exactly zero beyond the margin, so only the ringed rows decide the plane.
The logistic and exponential losses never reach zero.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris

import ca_learn as ca

iris = load_iris(as_frame=True)
X, y = iris.data.iloc[50:, 2:], iris.target_names[iris.target[50:]]
_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
ca.plot.margin(ca.LinearSVM(10).fit(X, y), X, y, ax=left)

m = np.linspace(-1.5, 3, 200)
right.plot(m, np.maximum(1 - m, 0), label="hinge")
right.plot(m, np.log2(1 + np.exp(-m)), "--", label="logistic")
right.plot(m, np.exp(-m), ":", label="exponential")
right.set(xlabel="Label times decision", ylabel="Loss")
right.legend(frameon=False)
plt.show()
