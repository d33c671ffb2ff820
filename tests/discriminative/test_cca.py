import numpy as np
import pytest
import scipy.linalg
from sklearn import cross_decomposition
from sklearn.linear_model import LinearRegression

from ca_learn import CCA, LinearDiscriminantAnalysis
from tests.helpers import assert_close, assert_columns_match, assert_same_span, blobs, low_rank


def views(n=200, dx=5, dy=4):
    return np.hsplit(low_rank(n, dx + dy, 4, noise=2) + 1, [dx])


def test_variates_are_white_and_paired():
    X, Y = views()
    model = CCA().fit(X, Y)
    U, V, P = model.transform(X), model.transform_y(Y), np.diag(model.correlations_)
    assert_close(np.cov(U.T, V.T), np.block([[np.eye(4), P], [P, np.eye(4)]]))
    assert_close(U, (X - X.mean(axis=0)) @ model.x_weights_)
    assert_close(model.y_loadings_, np.cov(Y.T, V.T)[:4, 4:])
    assert model.score(X, Y) == pytest.approx(model.correlations_.sum())


def test_class_indicators_give_lda():
    X, y = blobs(150, 5, 3, separation=2)
    model = CCA().fit(X, np.eye(3)[y])
    assert_same_span(model.x_weights_[:, :2], LinearDiscriminantAnalysis().fit(X, y).scalings_)
    assert not model.x_weights_[:, 2].any()


def test_agrees_with_scikit_learn():
    X, Y = views()
    theirs = cross_decomposition.CCA(2, tol=1e-16, max_iter=10**4).fit_transform(X, Y)[0]
    assert_columns_match(CCA(2).fit_transform(X, Y), theirs / theirs.std(axis=0, ddof=1), 1e-6)


@pytest.mark.parametrize("shape", [(200, 5, 4), (20, 40, 30), (20, 40, 3)])
def test_each_view_has_its_own_shrinkage(shape):
    X, Y = views(*shape)
    C, dx, amounts = np.cov(X.T, Y.T), X.shape[1], np.repeat([0.2, 0.5], shape[1:])
    within = scipy.linalg.block_diag(C[:dx, :dx], C[dx:, dx:])
    shrunk = within * (1 - amounts) + np.diag(amounts * np.diag(C))
    U = (X - X.mean(axis=0)) @ scipy.linalg.eigh(C - within, shrunk)[1][:dx, :-3:-1]
    model = CCA(2, shrinkage=(0.2, 0.5)).fit(X, Y)
    assert_columns_match(model.transform(X), U / U.std(axis=0, ddof=1), 1e-8)
    assert_close(
        model.correlations_,
        np.diag(
            np.corrcoef(
                U.T * np.sign(np.diag(U.T @ model.transform(X)))[:, None], model.transform_y(Y).T
            ),
            2,
        ),
    )


def test_all_pairs_predict_as_least_squares():
    X, Y = views()
    model = CCA().fit(X, Y)
    assert_close(model.predict(X), LinearRegression().fit(X, Y).predict(X))
    assert_close(model.predict(X), X @ model.coef_.T + model.intercept_)
    assert CCA().fit(X, Y[:, 0]).predict(X).shape == (200,)
