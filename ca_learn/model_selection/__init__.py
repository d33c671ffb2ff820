"""How many components, and how sure are they?

Each function takes `n_jobs`, `random_state` and `verbose`, and returns a
:class:`~sklearn.utils.Bunch`. Results do not depend on `n_jobs`.
"""

from ca_learn.model_selection._bootstrap import bootstrap_loadings
from ca_learn.model_selection._cross_validation import select_n_components
from ca_learn.model_selection._permutation import parallel_analysis, permutation_test

__all__ = ["bootstrap_loadings", "parallel_analysis", "permutation_test", "select_n_components"]
