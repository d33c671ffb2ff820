import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import nnls
from scipy.special import kl_div
from sklearn import decomposition
from sklearn.datasets import load_wine

from ca_learn import NMF
from tests.helpers import assert_close, assert_never_rises


def parts(n=60, d=20, k=4, noise=0.05):
    rng = np.random.default_rng(0)
    return rng.exponential(size=(n, k)) @ rng.exponential(size=(k, d)) ** 2 + noise * rng.random(
        (n, d)
    )


@pytest.mark.parametrize(
    ("solver", "beta_loss"), [("cd", 2), ("mu", 2), ("mu", 1), ("mu", 0), ("mu", 1.5)]
)
@pytest.mark.parametrize("alpha", [0, 0.01])
def test_no_update_raises_the_loss_or_makes_an_entry_negative(solver, beta_loss, alpha):
    X = parts()
    model = NMF(4, solver=solver, beta_loss=beta_loss, alpha_W=alpha, l1_ratio=0.5).fit(X)
    assert_never_rises(model.loss_curve_)
    assert model.loss_curve_[-1] < model.loss_curve_[0]
    assert min(model.components_.min(), model.transform(X).min()) >= 0


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning:sklearn")
@pytest.mark.parametrize("beta_loss", ["frobenius", "kullback-leibler", "itakura-saito"])
def test_at_least_as_good_as_scikit_learn(beta_loss):
    X, solver = parts(noise=1), "cd" if beta_loss == "frobenius" else "mu"
    theirs = decomposition.NMF(
        3, beta_loss=beta_loss, solver=solver, max_iter=2000, random_state=0
    ).fit(X)
    assert (
        NMF(3, beta_loss=beta_loss).fit(X).reconstruction_err_ < 1.002 * theirs.reconstruction_err_
    )


def test_the_penalised_objective_is_scikit_learns():
    X, options = (
        parts(),
        {"alpha_W": 0.02, "alpha_H": 0.01, "l1_ratio": 0.3, "tol": 1e-10, "max_iter": 20000},
    )
    ours, theirs = NMF(2, **options).fit(X), decomposition.NMF(2, random_state=0, **options).fit(X)
    assert_close(
        ours.transform(X) @ ours.components_, theirs.transform(X) @ theirs.components_, 1e-4
    )


def test_the_reported_error_is_the_true_one():
    X = parts(noise=1)
    for beta, divergence in (
        (2, lambda Y: np.sum((X - Y) ** 2) / 2),
        (1, lambda Y: kl_div(X, Y).sum()),
    ):
        model = NMF(3, beta_loss=beta).fit(X)
        rebuilt = model.inverse_transform(model.transform(X))
        assert model.reconstruction_err_ == pytest.approx(
            np.sqrt(2 * divergence(rebuilt)), rel=1e-3
        )


@pytest.mark.parametrize("n", [60, 15000])
def test_transform_is_non_negative_least_squares(n):
    model, rows = (
        NMF(6).fit(parts(noise=2)),
        np.random.default_rng(1).exponential(size=(n, 20)) ** 2,
    )
    assert_close(
        model.transform(rows)[:60], [nnls(model.components_.T, row)[0] for row in rows[:60]], 1e-7
    )


def test_components_come_by_size():
    model = NMF(4)
    sizes = np.linalg.norm(model.fit_transform(parts()), axis=0) * np.linalg.norm(
        model.components_, axis=1
    )
    assert np.all(np.diff(sizes) < 0)


def assert_no_code_can_improve(X, W, H, beta, penalty_gradient=0):
    fitted = W @ H + 1e-300
    pull = fitted ** (beta - 1) @ H.T + penalty_gradient
    relative = 1 - (X / fitted * fitted ** (beta - 1)) @ H.T / pull
    assert W.min() >= 0
    assert relative.min() > -1e-4
    assert np.abs(relative[W > 0]).max() < 1e-4


@pytest.mark.parametrize("alpha", [0, 1e-3])
@pytest.mark.parametrize("beta", [0, 1, 1.5, 3])
def test_transform_reaches_each_rows_least_divergence_on_columns_in_different_units(beta, alpha):
    X = load_wine().data
    model = NMF(8, beta_loss=beta, alpha_W=alpha, l1_ratio=0.5, tol=1e-2).fit(X)
    W = model.transform(X)
    assert_no_code_can_improve(X, W, model.components_, beta, 13 * alpha * (1 + W) / 2)


def test_transform_of_sparse_rows_with_fewer_entries_than_components():
    X = np.random.default_rng(0).poisson(0.1, (300, 60)).astype(float)
    model = NMF(10, beta_loss=1, tol=1e-2).fit(sparse.csr_array(X))
    assert_no_code_can_improve(X, model.transform(sparse.csr_array(X)), model.components_, 1)


@pytest.mark.parametrize("beta_loss", [2, 1])
def test_the_compiled_sparse_loops_agree_with_dense_products(beta_loss):
    X = parts(3000, 200) * (np.random.default_rng(0).random((3000, 200)) < 0.5)
    dense, compressed = (
        NMF(3, beta_loss=beta_loss, tol=1e-2).fit(a) for a in (X, sparse.csr_array(X))
    )
    assert_close(compressed.components_, dense.components_, 1e-6)


@pytest.mark.parametrize("beta_loss", [2, 1])
def test_all_zero_rows_columns_and_matrices(beta_loss):
    X = np.pad(parts(), (0, 1))
    assert not NMF(3, beta_loss=beta_loss).fit_transform(X)[-1].any()
    assert not NMF(2, beta_loss=beta_loss).fit_transform(0 * X).any()


def test_refusals():
    with pytest.raises(ValueError, match="Negative values"):
        NMF(2).fit(-parts())
    with pytest.raises(ValueError, match="Use 'mu'"):
        NMF(2, solver="cd", beta_loss=1).fit(parts())
    with pytest.raises(ValueError, match="contains zeros"):
        NMF(2, beta_loss=0).fit(np.eye(4))


@pytest.mark.parametrize("units", [2.0**-44, 2.0**44])  # which round nothing
def test_a_high_power_of_float32_neither_overflows_nor_vanishes(units):
    X = parts().astype(np.float32)
    plain, scaled = (NMF(4, beta_loss=4).fit(rows) for rows in (X, units * X))
    assert scaled.components_.dtype == np.float32
    assert_close(scaled.components_ / units**0.5, plain.components_, 1e-5)


def test_a_factor_that_is_cut_into_blocks_has_the_loss_of_its_residuals():
    X, W, H = parts(50_000, 45, 3), np.ones((50_000, 3)), parts(3, 45)
    model = NMF(3, init="custom", tol=1e-2).fit(X, W=W + parts(50_000, 3), H=H)
    assert_never_rises(model.loss_curve_)
    error = np.linalg.norm(X - model.inverse_transform(model.transform(X)))
    assert 0.95 * model.reconstruction_err_ < error <= model.reconstruction_err_ * (1 + 1e-9)
    assert error < 0.02 * np.linalg.norm(X)
