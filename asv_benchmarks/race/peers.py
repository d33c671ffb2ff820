"""What the peers need in order to import beside the current scikit-learn."""

import numpy as np
from sklearn.utils import _array_api, extmath


def restore_dropped_names():
    extmath.stable_cumsum = np.cumsum  # for scikit-learn-intelex 2026.2
    _array_api.device = _array_api.array_device  # for cca-zoo 4.0
