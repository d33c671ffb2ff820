import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

from ca_learn import KalmanFilter
from ca_learn._solvers.kalman import System
from ca_learn._solvers.kalman_gaps import expected_rows
from tests.helpers import assert_close, assert_never_rises, reference, with_gaps

SYSTEM = {
    "transition": np.array([[0.9, 0.3], [-0.2, 0.7]]),
    "observation": np.array([[1, 0], [0.5, 1], [-1, 2]]),
    "transition_cov": np.array([[1, 0.3], [0.3, 0.5]]),
    "observation_cov": np.eye(3) + 0.4,
    "initial_mean": np.array([1, -1]),
    "initial_cov": np.diag([2, 3]),
}
WALK = {"transition": [[1]], "observation": [[1]]}


def simulate(n, seed=0):
    (F, C, Q, R, z, _), rng, states = SYSTEM.values(), np.random.default_rng(seed), []
    for noise in rng.multivariate_normal([0, 0], Q, n):
        states.append(z := F @ z + noise)
    return states @ C.T + rng.multivariate_normal([0, 0, 0], R, n)


def conditioned(system, X):
    """By brute force, from the joint Gaussian of every state and reading."""
    (F, C, Q, R, m0, P0), n = system.values(), len(X)
    A = np.block(
        [
            [np.linalg.matrix_power(F, i - j) if i >= j else 0 * F for j in range(n)]
            for i in range(n)
        ]
    )
    mean, P, seen = A[:, :2] @ m0, A @ block_diag(P0, *[Q] * (n - 1)) @ A.T, ~np.isnan(X.ravel())
    C, x = np.kron(np.eye(n), C)[seen], X.ravel()[seen]
    O = C @ P @ C.T + np.kron(np.eye(n), R)[seen][:, seen]
    gain = np.linalg.solve(O, C @ P).T
    covariances = np.einsum("iaib->iab", (P - gain @ C @ P).reshape(n, 2, n, 2))
    return (
        (mean + gain @ (x - C @ mean)).reshape(n, 2),
        covariances,
        multivariate_normal(C @ mean, O).logpdf(x),
    )


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {
            "transition_cov": np.diag([0, 1]),
            "initial_cov": np.diag([0, 1]),
            "transition": np.eye(2),
        },
        {"observation_cov": np.diag([0, 1, 1])},
    ],
    ids=["regular", "a known constant state", "an exact sensor"],
)
def test_equals_conditioning_the_joint_gaussian(changes):
    system, X = SYSTEM | changes, simulate(150)  # long enough to reach the steady state
    X[60:75], X[65] = with_gaps(X[60:75], 0.4), np.nan
    model = KalmanFilter(**system).fit(X)
    means, covariances, log_likelihood = conditioned(system, X)
    assert_close(model.smooth(X)[0], means, 1e-8)
    assert_close(model.smooth(X)[1], covariances, 1e-8)
    assert model.score(X) == pytest.approx(log_likelihood / 150)
    for t in 0, 66, 140:
        for found, expected in zip(model.filter(X), conditioned(system, X[: t + 1]), strict=False):
            assert_close(found[t], expected[t], 1e-8)
    ahead = conditioned(system, np.vstack([X[:20], np.full((3, 3), np.nan)]))[0][-3:]
    assert_close(model.forecast(X[:20], 3), ahead @ system["observation"].T)


@pytest.mark.parametrize("case", ["kalman_nile_missing", "kalman_nile_structts"])
def test_matches_r_on_the_nile(case):
    given, r = reference(case)
    y = given.pop("y")[:, None]
    model = KalmanFilter(**given).fit(y)
    assert_close(model.transform(y), r["filtered_mean"], 1e-6)
    assert_close(model.smooth(y)[0], r["smoothed_mean"], 1e-6)
    assert_close(model.smooth(y)[1].ravel(), r["smoothed_cov"].ravel(), 1e-6)
    assert 100 * model.score(y) == pytest.approx(r["loglik"])


@pytest.mark.parametrize(("options", "tol"), [({"tol": 1e-14}, 1e-4), ({}, 1e-2)])
def test_learns_rs_variances_on_the_nile(options, tol):
    given, r = reference("kalman_nile_structts")
    y = given.pop("y")[:, None]
    model = KalmanFilter(
        **given | {"transition_cov": None, "observation_cov": None}, **options
    ).fit(y)
    assert model.transition_cov_.item() == pytest.approx(r["tight"]["level_variance"], rel=tol)
    assert model.observation_cov_.item() == pytest.approx(
        r["tight"]["observation_variance"], rel=tol
    )


def test_em_with_gaps_and_several_sequences_reaches_a_maximum():
    X, lengths = with_gaps(np.vstack([simulate(150), simulate(100, 1)]), 0.2), [150, 100]
    fixed = {name: SYSTEM[name] for name in ("transition_cov", "initial_mean", "initial_cov")}
    model = KalmanFilter(**fixed, tol=1e-12).fit(X, lengths=lengths)
    assert_never_rises(model.loss_curve_)
    assert model.score(X, lengths=lengths) == pytest.approx(-model.loss_curve_[-1])
    best = {name: getattr(model, f"{name}_") for name in SYSTEM}
    for name in "transition", "observation", "observation_cov":
        nudge = 1e-2 * np.random.default_rng(0).normal(size=best[name].shape)
        for sign in 1, -1:
            moved = KalmanFilter(
                **best | {name: best[name] + sign * (nudge + nudge.T if "cov" in name else nudge)}
            )
            assert (
                moved.fit(X).score(X - model.observation_offset_, lengths=lengths)
                < -model.loss_curve_[-1]
            )


def test_everything_learned_fits_as_well_as_the_truth():
    X = simulate(500)
    assert KalmanFilter().fit(X).score(X) > KalmanFilter(**SYSTEM).fit(X).score(X)


@pytest.mark.parametrize("given", [WALK, {}], ids=["given a walk", "nothing given"])
def test_a_random_walk_far_from_zero(given):
    steps, noise = np.random.default_rng(0).normal(size=(2, 3000, 1))
    model = KalmanFilter(**given).fit(1000 + steps.cumsum(axis=0) + noise)
    assert_close([model.transition_cov_.item(), model.observation_cov_.item()], [1, 1], 0.12)


def test_states_in_very_different_units_are_both_tracked():
    scale, X = np.array([1e5, 1e-5]), simulate(50)[:, :2]

    def smoothed(sd):
        noises = dict.fromkeys(["transition_cov", "observation_cov", "initial_cov"], np.diag(sd**2))
        return (
            KalmanFilter(transition=np.eye(2), observation=np.eye(2), initial_mean=[0, 0], **noises)
            .fit(X * sd)
            .smooth(X * sd)[0]
            / sd
        )

    assert_close(smoothed(scale), smoothed(np.ones(2)))


def test_one_of_two_sensors_is_missing():
    model = KalmanFilter(
        transition=1,
        observation=[[1], [1]],
        transition_cov=1,
        observation_cov=np.eye(2),
        initial_mean=0,
        initial_cov=1,
    )
    means, covariances = model.fit([[4, np.nan]]).filter([[4, np.nan]])
    assert (means.item(), covariances.item()) == pytest.approx((2, 0.5))


def test_a_vague_prior_and_a_million_steps_stay_positive():
    X = np.arange(1e6)[:, None] / 2 + 3
    trend = {
        "transition": [[1, 1], [0, 1]],
        "observation": [[1, 0]],
        "transition_cov": np.zeros((2, 2)),
    }
    model = KalmanFilter(
        **trend, observation_cov=1e-4, initial_mean=[0, 0], initial_cov=1e14 * np.eye(2)
    ).fit(X[:5])
    means, covariances = model.smooth(X)
    assert_close(means[0], [3, 0.5], 1e-5)
    assert covariances[0, 1, 1] == pytest.approx(12e-4 / 1e18, rel=1e-4)  # of a least-squares slope
    assert np.all(covariances[:, 0, 0] > 0)
    assert np.all(covariances[:, 0, 0] * covariances[:, 1, 1] > covariances[:, 0, 1] ** 2)


def test_lengths_in_second_place_mean_the_same_in_every_method():
    X, lengths = np.random.default_rng(0).normal(size=(60, 1)).cumsum(axis=0), [25, 35]
    model = KalmanFilter(transition=[[1]], observation=[[1]], tol=1e-3)
    expected = model.fit(X, lengths=lengths).transform(X, lengths)
    assert_close(model.fit_transform(X, lengths), expected)
    assert model.score(X, lengths) == model.score(X, lengths=lengths) != model.score(X)


@pytest.mark.parametrize(("rank", "exact", "tol"), [(7, 0, 1e-11), (7, 2, 1e-11), (4, 0, 1e-4)])
def test_lost_readings_are_those_of_conditioning_on_the_others(rank, exact, tol):
    rng = np.random.default_rng(0)
    C, root, Z = rng.normal(size=(7, 2)), rng.normal(size=(7, rank)), rng.normal(size=(200, 2))
    root /= np.linalg.norm(root, axis=1, keepdims=True)  # a pseudo-inverse depends on the units
    root[:exact] = 0
    R, P = root @ root.T, rng.random((200, 1, 1)) * np.array([[2, 1], [1, 3]])
    X = with_gaps(Z @ C.T + 5 + rng.normal(size=(200, rank)) @ root.T, 0.3)
    X[50:90] = np.where(np.arange(7) < 3, np.nan, Z[50:90] @ C.T + 5)
    rows, with_states, with_itself = [], 0, 0
    for x, z, spread in zip(X, Z, P, strict=True):
        seen, carry = ~np.isnan(x), np.zeros((7, 7))
        carry[:, seen] = R[:, seen] @ np.linalg.pinv(R[seen][:, seen], 1e-12)
        carry[seen] = np.eye(7)[seen]
        rows.append(C @ z + 5 + carry @ np.nan_to_num(x - C @ z - 5))
        with_states += (slope := C - carry @ C) @ spread
        with_itself += slope @ spread @ slope.T + R - carry @ R
    found = expected_rows(System(None, C, None, R, None, None, np.full(7, 5)), X, Z, P)
    for ours, expected in zip(found, (rows, with_states, with_itself), strict=True):
        assert_close(ours, np.array(expected), tol)
