import os

# scikit-learn's array API checks need this before SciPy is first imported.
os.environ["SCIPY_ARRAY_API"] = "1"
os.environ["MPLBACKEND"] = "agg"
