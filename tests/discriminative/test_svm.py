import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import SVC, LinearSVC

from ca_learn import LinearSVM
from ca_learn._core.iteration import run
from ca_learn._solvers import svm, svm_interior
from ca_learn._solvers.svm_interior import Problem, interior_point
from tests.helpers import assert_close, blobs


@pytest.mark.parametrize("shape", [(150, 5), (30, 80)])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3}])
def test_agrees_with_libsvm(shape, class_weight):
    X, y = blobs(*shape, 2, separation=1.5)
    ours = LinearSVM(0.5, class_weight=class_weight).fit(X, y)
    theirs = SVC(kernel="linear", C=0.5, class_weight=class_weight, tol=1e-9).fit(X, y)
    assert_close(ours.decision_function(X), theirs.decision_function(X), 1e-5)
    assert np.array_equal(ours.support_, np.sort(theirs.support_))
    assert ours.dual_gap_ < 1e-8
    assert ours.margin_ == pytest.approx(2 / np.linalg.norm(theirs.coef_), rel=1e-5)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_agrees_with_liblinear_through_the_origin(loss):
    X, y = blobs(150, 5, 3, separation=1.5)
    theirs = LinearSVC(
        loss=loss, fit_intercept=False, tol=1e-10, max_iter=10**6, random_state=0
    ).fit(X, y)
    assert_close(LinearSVM(loss=loss, fit_intercept=False).fit(X, y).coef_, theirs.coef_, 1e-5)


def test_one_against_one_agrees_with_libsvm():
    X, y = blobs(200, 5, 4, separation=1.5)
    theirs = SVC(kernel="linear", tol=1e-9).fit(X, y)
    assert_close(
        LinearSVM(multi_class="ovo").fit(X, y).decision_function(X),
        theirs.decision_function(X),
        1e-4,
    )


def test_translation_changes_only_the_intercept():
    X, y = blobs(100, 3, 2, separation=1)
    here, there = LinearSVM().fit(X, y), LinearSVM().fit(X + 100, y)
    assert_close(there.coef_, here.coef_, 1e-7)
    assert_close(there.intercept_, here.intercept_ - 100 * here.coef_.sum(), 1e-7)


def test_with_no_free_support_vector_the_intercept_is_the_middle():
    model = LinearSVM(0.01).fit([[0], [1], [3], [6]], [0, 0, 1, 1])
    assert_close(model.decision_function([[3], [4]]), [0, 0.08], 1e-6)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", ["tall", "sparse", "sparse and wide"])
def test_the_large_route_reaches_the_optimum_of_the_small(monkeypatch, loss, fit_intercept, kind):
    X, y = blobs(*((300, 900) if kind == "sparse and wide" else (1000, 20)), 2, separation=1.5)
    X = X + 1 if kind == "tall" else sparse.csr_array(X * (X > 0.3))
    model = LinearSVM(loss=loss, fit_intercept=fit_intercept, tol=1e-6)
    monkeypatch.setattr(svm, "is_large", lambda rows: False)
    exact, coef = model.fit(X, y).loss_curve_[-1], model.coef_
    monkeypatch.setattr(svm, "is_large", lambda rows: True)
    assert model.fit(X, y).loss_curve_[-1] == pytest.approx(exact, rel=1e-6)
    assert model.dual_gap_ <= 1e-6
    assert_close(model.coef_, coef, 1e-2)


def test_many_sparse_problems_share_their_rows_safely():
    rng = np.random.default_rng(0)
    X = sparse.hstack(
        [rng.random((3000, 1)), sparse.random_array((3000, 20000), density=5e-3, rng=rng)]
    )
    model = LinearSVM().fit(X, y := rng.integers(6, size=3000))
    hinge = np.maximum(1 - (2 * np.eye(6)[y] - 1) * (X @ model.coef_.T + model.intercept_), 0)
    assert np.sum(model.coef_**2) / 2 + hinge.sum() == pytest.approx(model.loss_curve_[-1])


def test_a_warm_start_gets_the_same_answer_sooner():
    X, y = blobs(600, 5, 3, separation=2)
    warm, cold = (
        LinearSVM(warm_start=True).fit(X, y).set_params(C=2).fit(X, y),
        LinearSVM(2).fit(X, y),
    )
    assert_close(warm.coef_, cold.coef_, 1e-4)
    assert warm.n_iter_ < cold.n_iter_


def test_wide_problems_that_share_a_span_agree_with_libsvm():
    X, y = blobs(60, 2000, 3, separation=3)
    assert svm.shared_span(X, 3) is not None
    expected = SVC(kernel="linear", C=1e-3, tol=1e-10).fit(X, y).decision_function(X)
    model = LinearSVM(2e-3, multi_class="ovo", warm_start=True, tol=1e-9).fit(X, y)
    assert_close(model.set_params(C=1e-3).fit(X, y).decision_function(X), expected, 1e-4)


@pytest.mark.parametrize("scale", [0.1, 100], ids=["descent ends it", "descent stalls"])
def test_mid_sized_problems_reach_the_optimum_by_either_route(scale):
    X, y = blobs(900, 300, 2, separation=1.5)
    model = LinearSVM().fit(scale * X, y)
    problem = Problem(scale * X, 2.0 * y - 1, np.ones(len(X)), False, True)
    exact = run(interior_point(problem, 1e-9), 100).loss
    assert model.loss_curve_[-1] == pytest.approx(exact, rel=1e-4)


@pytest.mark.parametrize("shape", [(250, 200), (220, 400)])
@pytest.mark.parametrize("C", [1e-3, 1])
def test_many_small_problems_by_descent_agree_with_libsvm(shape, C):
    X, y = blobs(*shape, 6, separation=3)
    assert svm._descent_pays(X[:, : len(X)], np.inf, 6)
    model = LinearSVM(C).fit(X, y)
    peers = [SVC(kernel="linear", C=C, tol=1e-10).fit(X, y == c) for c in range(6)]
    assert_close(model.coef_, np.vstack([peer.coef_ for peer in peers]), 1e-4)
    assert set(model.support_) == set(np.concatenate([peer.support_ for peer in peers]))
    assert model.dual_gap_ <= 1e-9


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_rare_features_and_several_classes_reach_the_optimum_of_each_class_alone(
    monkeypatch, fit_intercept
):
    X, y = blobs(4000, 10, 3, separation=3)
    X = np.hstack([X, np.random.default_rng(0).random((4000, 70)) < 1e-3])
    monkeypatch.setattr(svm, "is_large", lambda rows: True)
    model = LinearSVM(fit_intercept=fit_intercept, tol=1e-7).fit(X, y)
    for c, coef in enumerate(model.coef_):
        problem = Problem(X, 2.0 * (y == c) - 1, np.ones(len(X)), False, fit_intercept)
        assert_close(coef, run(interior_point(problem, 1e-11), 100).state.w, 2e-3)


def test_columns_that_only_the_lumps_vary_keep_their_inner_products():
    rows = np.random.default_rng(0).normal(size=(60, 50))
    rows[:-4, 20:] = rows[0, 20:]
    narrow, there, back = svm_interior._without_flat_columns(rows, 4)
    assert narrow.shape == (60, 25)
    assert_close(narrow @ narrow.T, rows @ rows.T)
    assert_close(there(rows[-1]), narrow[-1])
    assert_close(back(narrow[-1]), rows[-1])


@pytest.mark.parametrize("holder", [sparse.csr_array, np.asarray])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_descent_is_not_stalled_by_unscaled_columns_beside_words(
    monkeypatch, holder, loss, fit_intercept
):
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    words = rng.random((400, 900)) * (rng.random((400, 900)) < 0.02) / 2
    X = np.hstack([words, (rng.normal(size=(400, 3)) + y[:, None]) * [10, 100, 1000] + 2000])
    problem = Problem(X, 2.0 * y - 1, np.ones(400), loss == "squared_hinge", fit_intercept)
    optimum = run(interior_point(problem, 1e-9), 100).loss
    monkeypatch.setattr(svm, "fits_in_memory", lambda n_doubles: False)  # so descent must end it
    model = LinearSVM(loss=loss, fit_intercept=fit_intercept, warm_start=True, max_iter=30)
    assert model.fit(holder(X), y).loss_curve_[-1] == pytest.approx(optimum, rel=1e-4)
    # A warm start keeps the plane, though its gap may take some rounds to prove again.
    assert model.fit(holder(X), y).loss_curve_[0] == pytest.approx(optimum, rel=1e-4)


def test_a_tolerance_that_rounding_forbids_ends_when_every_row_is_in_the_working_set():
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    X = sparse.hstack([sparse.eye_array(100, 150), rng.normal(2000, 100, (100, 1))], format="csr")
    problem = Problem(X, 2.0 * y - 1, np.full(100, 30.0), True, False, np.zeros(151))
    start = svm_interior.Solution(np.zeros(151), 0.0, np.zeros(100), 1.0)
    last = run(svm.working_sets(problem, start, 1e-13), 5)
    assert last.converged
    assert last.state.gap < 1e-5
