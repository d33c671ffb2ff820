"""
A factor analysis report
========================

Choose the number of factors, fit, rotate and read the result.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine

import ca_learn as ca

wine = load_wine(as_frame=True).data
k = ca.model_selection.parallel_analysis(wine, random_state=0).n_components
model = ca.FactorAnalysis(k, rotation="promax").fit(wine)
print(model.summary())
ca.plot.loadings(model)
plt.show()
