import numpy as np
import pytest
from sklearn.cross_decomposition import PLSSVD, PLSRegression
from sklearn.linear_model import LinearRegression

from ca_learn import PLS
from ca_learn._solvers import pls
from tests.helpers import assert_close, assert_columns_match, low_rank, reference


def views(n=60, dx=6, dy=3):
    return np.hsplit(low_rank(n, dx + dy, 4, noise=1) + 2, [dx])


@pytest.mark.parametrize("shape", [(60, 6, 3), (15, 40, 1), (15, 40, 30), (120, 400, 2)])
@pytest.mark.parametrize("scale", [True, False])
def test_agrees_with_scikit_learn(shape, scale):
    X, Y = views(*shape)
    ours, theirs = (
        PLS(3, scale=scale).fit(X, Y),
        PLSRegression(3, scale=scale, tol=1e-22, max_iter=10**5).fit(X, Y),
    )
    for name in "x_weights_", "x_rotations_", "x_loadings_", "y_loadings_", "y_rotations_", "coef_":
        assert_close(getattr(ours, name), getattr(theirs, name), 1e-7)
    assert_close(ours.transform(X), theirs.transform(X), 1e-7)
    assert_close(X @ ours.coef_.T + ours.intercept_, ours.predict(X))
    assert ours.score(X, Y) == pytest.approx(theirs.score(X, Y))
    assert np.mean(ours.vip_**2) == pytest.approx(1)


def test_matches_r():
    given, r = reference("pls_oliveoil")
    model = PLS(3, scale=False).fit(given["X"], given["Y"])
    assert_close(model.coef_.T, r["coefficients"], 1e-6)
    assert_close(model.predict(given["X"]), r["fitted"], 1e-6)
    assert_columns_match(model.transform(given["X"]), r["x_scores"], 1e-6)
    for name in "x_loadings", "x_weights", "y_loadings":
        assert_columns_match(getattr(model, f"{name}_"), r[name], 1e-6)


def test_svd_shares_only_its_first_direction_with_regression():
    X, Y = views()
    svd, regression = PLS(method="svd").fit(X, Y), PLS().fit(X, Y)
    assert_close(
        np.hstack([svd.transform(X), svd.transform_y(Y)]), np.hstack(PLSSVD().fit_transform(X, Y))
    )
    cosines = np.abs(np.sum(svd.x_weights_ * regression.x_weights_, axis=0))
    assert cosines[0] == pytest.approx(1)
    assert cosines[1] < 1 - 1e-5


@pytest.mark.parametrize(
    "model", [PLS(6), PLS(3, method="orthonormal")], ids=["regression", "orthonormal"]
)
def test_full_rank_is_least_squares(model):
    X, Y = views()
    assert_close(model.fit(X, Y).predict(X), LinearRegression().fit(X, Y).predict(X))


def test_orthonormal_scores_are_white():
    assert_close(np.cov(PLS(method="orthonormal").fit_transform(*views()).T), np.eye(2))


@pytest.mark.parametrize("offset", [0, 1e6])
def test_components_past_the_rank_add_nothing(offset):
    X, y = low_rank(30, 5, 2, noise=0) + offset, np.random.default_rng(1).normal(size=30)
    assert_close(PLS(4).fit(X, y).coef_, PLS(2).fit(X, y).coef_)


def test_a_constant_column_is_ignored():
    X, Y = views()
    assert_close(
        PLS().fit(np.c_[X, np.full(60, 0.1)], Y).coef_, np.c_[PLS().fit(X, Y).coef_, np.zeros(3)]
    )


@pytest.mark.parametrize("method", ["regression", "svd", "orthonormal"])
def test_both_routes_for_wide_data_agree(monkeypatch, method):
    X, Y = views(40, 900)
    fits = []
    for pays in True, False:
        monkeypatch.setattr(pls, "_row_space_pays", lambda *_, pays=pays: pays)
        fits.append(PLS(2, method=method).fit(X, Y))
    for name in "x_weights_", "x_loadings_", "y_loadings_", "coef_", "vip_":
        assert_close(getattr(fits[0], name), getattr(fits[1], name), 1e-8)


def test_weak_directions_of_wide_data_keep_their_digits():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(40, 12))
    X, y = Z * 0.1 ** np.arange(12) @ rng.normal(size=(12, 900)), Z[:, :6].sum(axis=1)
    assert_close(PLS(6).fit(X, y).coef_, PLSRegression(6).fit(X, y).coef_, 1e-7)


def tall_views(kind):
    X, Y = views(900, 600, 3)
    if kind == "offset":
        return X + 1e6 * (np.arange(600) % 2), Y + 1e6
    return {"float32": np.float32, "columns": np.asfortranarray, "plain": np.asarray}[kind](X), Y


@pytest.mark.parametrize("method", ["regression", "svd"])
@pytest.mark.parametrize("kind", ["plain", "columns", "offset", "float32"])
@pytest.mark.parametrize("weights", [None, np.arange(900) % 3], ids=["equal", "weighted"])
def test_passes_over_many_features_agree_with_moments(method, kind, weights):
    X, Y = tall_views(kind)
    X[:, 5] = 0.1
    passes, moments = (PLS(3, method=method, scale=weights is None) for _ in range(2))
    passes.fit(X, Y, weights), moments.partial_fit(X, Y, weights)
    for name in "x_weights_", "x_loadings_", "y_loadings_", "coef_", "intercept_", "vip_":
        assert_close(
            getattr(passes, name), getattr(moments, name), 1e-6 if kind == "float32" else 1e-9
        )
    with pytest.raises(ValueError, match="formed no d x d moments"):
        passes.partial_fit(X, Y)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_passes_stop_at_the_rank(offset):
    X, y = low_rank(900, 600, 2, noise=0) + offset, np.random.default_rng(1).normal(size=900)
    assert_close(PLS(4).fit(X, y).coef_, PLS(2).fit(X, y).coef_)
