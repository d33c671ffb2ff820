"""R's answers: 1e-6 for closed forms; for iterative fits 1e-4 at a tight `tol`, else 1e-2.

Each file in data/r names its source and the call that made it.
"""

import numpy as np
import pytest

import ca_learn as ca
from tests.helpers import assert_close, assert_columns_match, reference

FACTANAL = ["factanal_ability", "factanal_harman74", "factanal_mtcars", "factanal_swiss"]
tolerances = pytest.mark.parametrize(("options", "tol"), [({"tol": 1e-13}, 1e-4), ({}, 1e-2)])


@pytest.mark.parametrize("case", ["prcomp_longley", "prcomp_usarrests"])
def test_prcomp(case):
    given, r = reference(case)
    model = ca.PCA(scale=given["scale"]).fit(given["X"])
    np.testing.assert_allclose(np.sqrt(model.explained_variance_), r["sdev"], rtol=1e-6)
    assert_columns_match(model.components_.T, r["rotation"], 1e-6)
    assert_columns_match(model.transform(given["X"]), r["scores"], 1e-6)


@pytest.mark.parametrize("case", ["cmdscale_eurodist", "cmdscale_eurodist_add"])
def test_cmdscale(case):
    given, r = reference(case)
    model = ca.ClassicalMDS(metric="precomputed", correction="cailliez" if given["add"] else None)
    assert_columns_match(model.fit_transform(given["D"]), r["points"], 1e-6)
    assert_close(model.eigenvalues_, r["eig"][:2], 1e-6)
    assert model.additive_constant_ == pytest.approx(r["ac"], rel=1e-6)
    assert_close(model.transform(given["D"]), model.embedding_)


def test_cancor():
    given, r = reference("cancor_lifecyclesavings")
    model, root = ca.CCA().fit(given["X"], given["Y"]), np.sqrt(len(given["X"]) - 1)
    assert_close(model.correlations_, r["cor"], 1e-6)
    assert_columns_match(model.x_weights_, r["xcoef"] * root, 1e-6)
    assert_columns_match(model.y_weights_, r["ycoef"][:, :2] * root, 1e-6)


@pytest.mark.parametrize("case", ["lda_iris", "lda_fgl", "lda_fgl_priors"])
def test_lda(case):
    given, r = reference(case)
    X, n, c = given["X"], len(given["X"]), len(given["prior"])
    model = ca.LinearDiscriminantAnalysis(priors=given["prior"]).fit(X, given["y"])
    unbias = (n - c) / n  # R's pooled covariance divides by n - c
    assert_columns_match(model.transform(X) * unbias**0.5, r["scores"], 1e-6)
    assert_columns_match(model.scalings_ * unbias**0.5, r["scaling"], 1e-6)
    assert_close(model.eigenvalues_ * (n - c) / (c - 1), r["svd"] ** 2, 1e-6)
    posterior = (
        np.exp(unbias * (model.predict_log_proba(X) - np.log(model.priors_))) * model.priors_
    )
    assert_close(posterior / posterior.sum(axis=1, keepdims=True), r["posterior"], 1e-6)


def factors(case, **options):
    given, r = reference(case)
    model = ca.FactorAnalysis(given["n_factors"], min_uniqueness=0.005, **options)
    return (
        (
            model.fit(given["X"])
            if "X" in given
            else model.fit_covariance(given["cov"], given["n_obs"])
        ),
        given,
        r,
    )


def assert_same_factors(found, expected, tol):
    order = np.argmax(
        np.abs(np.corrcoef(expected.T, found.T)[: found.shape[1], found.shape[1] :]), axis=1
    )
    assert_columns_match(found[:, order], expected, tol)


@tolerances
@pytest.mark.parametrize("case", FACTANAL)
def test_factanal(case, options, tol):
    model, _, r = factors(case, **options)
    assert_close(model.uniquenesses_, r["tight"]["uniquenesses"], tol)
    assert_columns_match(model.loadings_, r["tight"]["loadings"], tol)
    varimax = factors(case, rotation="varimax", **options)[0]
    assert_same_factors(varimax.loadings_, r["tight"]["loadings_varimax"], tol)
    # R's promax is recorded only at its own loose tolerance.
    assert_same_factors(
        factors(case, rotation="promax", **options)[0].loadings_, r["loadings_promax"], 1e-2
    )


@pytest.mark.parametrize("scores", ["regression", "bartlett"])
@pytest.mark.parametrize("case", FACTANAL[2:])
def test_factanal_scores(case, scores):
    model, given, r = factors(case, scores=scores, tol=1e-13)
    unbias = np.sqrt(1 - 1 / given["n_obs"])  # R standardises with n - 1
    assert_columns_match(model.transform(given["X"]) * unbias, r[f"scores_{scores}"], 1e-3)


@tolerances
@pytest.mark.parametrize("case", ["svm_iris", "svm_iris_separable", "svm_pima_weighted"])
def test_svm(case, options, tol):
    given, r = reference(case)
    weights = {int(label): weight for label, weight in given["class_weight"].items()}
    model = ca.LinearSVM(given["C"], class_weight=weights, **options).fit(given["X"], given["y"])
    assert_close(model.coef_[0], r["tight"]["w"], tol)
    assert_close(model.intercept_, [r["tight"]["b"]], tol)
    assert model.loss_curve_[-1] == pytest.approx(r["tight"]["primal_objective"], rel=1e-8)
    assert np.array_equal(model.support_, np.flatnonzero(r["tight"]["alpha"] > 1e-9))


def test_kpca():
    given, r = reference("kpca_iris_rbf")
    model, n = ca.KernelPCA(4, kernel="rbf", gamma=given["gamma"]), len(given["X"])
    assert_columns_match(model.fit_transform(given["X"]) * n**0.5, r["rotated"], 1e-6)
    assert_columns_match(model.transform(given["X_test"]) * n**0.5, r["rotated_test"], 1e-6)
    assert_close(model.eigenvalues_ / n, r["eig"], 1e-6)
