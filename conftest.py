import os

# scikit-learn's array API checks need this before SciPy is first imported.
os.environ["SCIPY_ARRAY_API"] = "1"
os.environ["MPLBACKEND"] = "agg"
# Idle BLAS threads of one test process would spin on the cores of the other.
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"
