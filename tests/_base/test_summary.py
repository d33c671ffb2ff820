from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from statsmodels.multivariate.cancorr import CanCorr

import ca_learn as ca
from tests.helpers import (
    ESTIMATORS,
    assert_close,
    low_rank,
    name_of,
    reference,
    small,
    small_problem,
)

NAMES = ["<b>x</b>", "$a_b", "c$", "d", "e", "f", "g"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)


@pytest.mark.parametrize("cls", ESTIMATORS, ids=name_of)
def test_every_estimator_reports_in_every_form(cls):
    estimator = small(cls)
    with pytest.raises(NotFittedError):
        estimator.summary()
    X, y = small_problem(estimator)
    summary = estimator.fit(pd.DataFrame(X, columns=NAMES), y).summary()
    assert len(summary) > 0
    assert str(summary).startswith(cls.__name__)
    assert "b" not in Page(summary._repr_html_()).tags
    for name, frame in summary.to_pandas().items():
        assert summary.to_polars(name).shape == (frame.shape[0], frame.shape[1] + 1)


def test_names_stay_text():
    summary = ca.PCA().fit(pd.DataFrame(low_rank(20, 7, 3), columns=NAMES)).summary()
    texts = Page(summary._repr_html_()).texts
    assert all(name in "".join(texts) and name in str(summary) for name in NAMES)
    assert all(text == "$" for text in texts if "$" in text)  # so that nothing is typeset


def test_large_tables_are_shortened_and_their_frames_are_not():
    model = ca.PCA(40).fit(low_rank(50, 500, 45))
    lines = str(model.summary()).splitlines()
    assert len(lines) < 80
    assert max(map(len, lines)) < 100
    assert_close(model.summary()["loadings"].to_pandas(), model.loadings_)


@pytest.mark.parametrize(
    "case", ["factanal_ability", "factanal_harman74", "factanal_mtcars", "factanal_swiss"]
)
def test_the_test_of_fit_matches_r(case):
    given, r = reference(case)
    model = ca.FactorAnalysis(given["n_factors"], min_uniqueness=0.005, rotation="promax")
    model.fit_covariance(given["cov"] if "cov" in given else np.cov(given["X"].T), given["n_obs"])
    found = model.summary()["tests"].to_pandas().loc["the factors suffice"]
    assert found.tolist() == pytest.approx(
        [r["tight"]["chi_square"], r["dof"], r["tight"]["p_value"]], rel=1e-3
    )


def test_kmo_and_sphericity_on_equal_correlations():
    # With three variables correlated 1/2, partial correlations are 1/3 and the determinant 1/2.
    summary = ca.FactorAnalysis(1).fit_covariance((np.eye(3) + 1) / 2, 100).summary()
    assert summary.facts["KMO"] == pytest.approx(9 / 13)
    assert summary["tests"].to_pandas().iloc[0, :2].tolist() == pytest.approx(
        [(99 - 11 / 6) * np.log(2), 3]
    )


def test_wilks_tests():
    X, Y = np.hsplit(low_rank(60, 7, 2, noise=3), [4])
    ours, theirs = (
        ca.CCA(1).fit(X, Y).summary()["tests"].to_pandas(),
        CanCorr(Y, X).corr_test().stats,
    )
    assert_close(ours["wilks_lambda"], theirs["Wilks' lambda"].astype(float))
    # Theirs is Rao's approximation, and ours Bartlett's.
    np.testing.assert_allclose(ours["p_value"], theirs["Pr > F"].astype(float), atol=0.01)
    X, y = load_iris(return_X_y=True)
    within = np.cov((X - np.array([X[y == j].mean(axis=0) for j in range(3)])[y]).T)
    lda = ca.LinearDiscriminantAnalysis().fit(X, y).summary()["tests"].to_pandas()
    assert lda["wilks_lambda"].iloc[0] == pytest.approx(
        np.linalg.det(within) / np.linalg.det(np.cov(X.T))
    )
    assert lda["dof"].tolist() == [8, 3]


def test_tests_that_do_not_hold_are_not_shown():
    summary = ca.CCA().fit(*np.hsplit(low_rank(10, 30, 2), 2)).summary()
    assert "tests" not in summary
    assert "permutation_test" in summary.facts["tests"]
