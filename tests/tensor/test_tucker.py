from itertools import islice

import numpy as np
import pytest

from ca_learn import PCA, Tucker
from ca_learn._solvers import tucker
from tests.helpers import (
    assert_close,
    assert_columns_match,
    assert_never_rises,
    low_rank,
    with_gaps,
)


def tensor(shape=(12, 9, 7)):
    rng = np.random.default_rng(0)
    return rng.normal(size=shape) / (1 + np.indices(shape).sum(axis=0))


def rebuilt(model):
    T = model.core_
    for axis, U in enumerate(model.factors_):
        if U is not None:
            T = np.moveaxis(np.tensordot(U, T, (1, axis)), 0, axis)
    return T


def unfolded_svd(T, axis):
    return np.linalg.svd(np.moveaxis(T, axis, 0).reshape(T.shape[axis], -1))


@pytest.mark.parametrize("solver", ["hooi", "hosvd"])
@pytest.mark.parametrize("shape", [(12, 9, 7), (5, 4, 3, 6)])
def test_exact_at_full_rank(solver, shape):
    T = tensor(shape)
    model = Tucker(shape, solver=solver).fit(T)
    assert_close(rebuilt(model), T)
    assert model.reconstruction_err_ < 1e-12


def test_the_error_is_the_lost_energy_and_within_the_discarded_singular_values():
    T, ranks = tensor(), (4, 3, 3)
    plain, refined = Tucker(ranks, solver="hosvd").fit(T), Tucker(ranks).fit(T)
    for model in plain, refined:
        error = np.sum((rebuilt(model) - T) ** 2)
        assert_close(
            [model.reconstruction_err_**2, np.sum(T**2) - np.sum(model.core_**2)], [error] * 2
        )
        for U in model.factors_:
            assert_close(U.T @ U, np.eye(U.shape[1]))
    for axis, rank in enumerate(ranks):
        assert_columns_match(plain.factors_[axis], unfolded_svd(T, axis)[0][:, :rank])
    discarded = sum(np.sum(unfolded_svd(T, axis)[1][rank:] ** 2) for axis, rank in enumerate(ranks))
    assert refined.reconstruction_err_**2 < plain.reconstruction_err_**2 <= discarded
    assert_never_rises(refined.loss_curve_)


@pytest.mark.parametrize("solver", ["hooi", "hosvd"])
@pytest.mark.parametrize("share", [0.5, 0.9, 0.95])
def test_a_share_of_the_energy_is_kept(share, solver):
    T = tensor()
    model = Tucker(share, solver=solver).fit(T)
    assert share <= np.sum(model.core_**2) / np.sum(T**2) < 1


@pytest.mark.parametrize("ranks", [(4, 3, 3), (None, 3, 2), (3, None, 2)])
def test_transform_gives_the_first_factor_or_the_cores(ranks):
    T = tensor()
    model = Tucker(ranks).fit(T)
    assert_close(model.transform(T), model.factors_[0] if ranks[0] else model.core_.reshape(12, -1))
    assert_close(model.inverse_transform(model.transform(T)), rebuilt(model))
    flat = Tucker(ranks, sample_shape=(9, 7)).fit(T.reshape(12, -1))
    assert_close(flat.inverse_transform(flat.transform(T)), rebuilt(model).reshape(12, -1))


def test_a_matrix_gives_the_truncated_svd():
    X = low_rank(30, 8, 4) + 1
    assert_close(Tucker((None, 3)).fit_transform(X), PCA(3, center=False).fit_transform(X))


def test_shapes_that_do_not_fit_are_named():
    with pytest.raises(ValueError, match="2 entries, but X has 3 axes"):
        Tucker((2, 2)).fit(tensor())
    with pytest.raises(ValueError, match=r"shape \(7, 9\)"):
        Tucker().fit(tensor()).transform(tensor((3, 7, 9)))


@pytest.mark.parametrize(
    "ranks", [(3, 4, 2, 3), (None, 4, 2, 3), (2, 6, None, None), (3, None, None, None)]
)
def test_kept_products_change_no_sweep(ranks):
    T = tensor((8, 7, 6, 5))
    factors = tucker.n_mode_svd(T, ranks, True).factors
    for found in islice(tucker.sweeps(T, list(factors)), 4):
        for j in reversed(range(4)):
            if ranks[j]:
                others = tucker.compress(T, [*factors[:j], None, *factors[j + 1 :]])
                factors[j] = unfolded_svd(others, j)[0][:, : ranks[j]].T
                assert_columns_match(found.factors[j].T, factors[j].T)
        assert_close(np.abs(found.core), np.abs(tucker.compress(T, factors)))


@pytest.mark.parametrize("share", [0, 0.1])
def test_a_model_published_during_the_fit_can_fill_gaps(share, monkeypatch):
    T = np.random.default_rng(0).normal(size=(12, 5, 4))
    gappy, iterate, filled = with_gaps(T, 0.1), Tucker._iterate, []

    def fill_on_publishing(model, starts, publish):
        state = iterate(model, starts, publish)  # which sets only what a callback's model has
        filled.append(model.impute(gappy))
        return state

    monkeypatch.setattr(Tucker, "_iterate", fill_on_publishing)
    model = Tucker((3, 2, 2)).fit(with_gaps(T, share))
    assert np.array_equal(filled[0], model.impute(gappy))
