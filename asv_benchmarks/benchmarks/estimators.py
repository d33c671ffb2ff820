"""Time and peak memory of fitting and of using every public estimator, on generated data."""

import os

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

import ca_learn

ROWS = int(os.environ.get("CA_LEARN_BENCH_ROWS", "3000"))
CLASSES = {name: getattr(ca_learn, name) for name in ca_learn.__all__}


class Estimators:
    params = [name for name, cls in CLASSES.items() if issubclass(cls, BaseEstimator)]
    param_names = ["estimator"]
    timeout = 300

    def setup(self, name):
        rng, model = np.random.default_rng(0), CLASSES[name]()
        labels = rng.integers(6, size=ROWS)
        latent = rng.laplace(size=(ROWS, 5)) + 3 * rng.normal(size=(6, 5))[labels]
        both = latent @ rng.normal(size=(5, 40)) + rng.normal(size=(ROWS, 40))
        self.X = both[:, :30] - both.min()
        self.y = labels if is_classifier(model) else both[:, 30:]
        settings = {"n_components": 4, "n_clusters": 4, "random_state": 0}
        if name == "KernelPCA":
            settings |= {"kernel": "rbf", "gamma": "median"}
        model.set_params(**{key: settings[key] for key in settings.keys() & model.get_params()})
        self.model = model.fit(self.X, self.y)

    def time_fit(self, name):
        self.model.fit(self.X, self.y)

    def peakmem_fit(self, name):
        self.time_fit(name)

    def time_transform_or_predict(self, name):
        (getattr(self.model, "transform", None) or self.model.predict)(self.X)

    def peakmem_transform_or_predict(self, name):
        self.time_transform_or_predict(name)
