"""Learning the parts of a linear dynamical system that were not given, by EM."""

import numpy as np

from ca_learn._core.backend import EPS, Array, pad_rows
from ca_learn._core.conventions import fix_signs
from ca_learn._core.iteration import Steps, accelerate
from ca_learn._solvers.kalman import States, System, infer, square_root
from ca_learn._solvers.kalman_gaps import expected_rows

_COVARIANCES = ("transition_cov", "observation_cov", "initial_cov")
_FLOOR = 1e-8  # on learned variances, in units where a typical step has variance one


def _regress(targets: Array, inputs: Array) -> Array:
    """targets @ inv(inputs), for a second moment `inputs` that may be singular."""
    scale = np.sqrt(np.diag(inputs)) + 1e-150
    return (
        np.linalg.lstsq(inputs / scale / scale[:, None], (targets / scale).T, rcond=1e-14)[0].T
        / scale
    )


def _floored(covariance: Array) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * values.clip(_FLOOR)) @ vectors.T


def _interpolated(X: Array) -> Array:
    steps = np.arange(len(X))
    return np.column_stack([np.interp(steps, steps[x == x], x[x == x]) for x in X.T])


def _step_sizes(rows: Array) -> Array:
    sizes = np.sqrt(np.mean(np.diff(rows, axis=0) ** 2, axis=0))
    return np.where(sizes > 1e-14 * np.abs(rows).max(axis=0), sizes, sizes.max() or 1.0)


def _start(given: System, X: Array, k: int) -> tuple[System, Array]:
    """A first system from the data alone, and the size of each state's steps."""
    (n, d), C, offset = X.shape, given.observation, np.zeros(X.shape[1])
    if C is None:  # the states are principal components of the last few rows
        offset = X.mean(axis=0)
        recent = np.hstack([X[(np.arange(n) - lag).clip(0)] - offset for lag in range(-(-k // d))])
        Z = recent @ pad_rows(fix_signs(np.linalg.eigh(recent.T @ recent)[1].T[::-1], EPS), k).T
        C = _regress((X - offset).T @ Z, Z.T @ Z)
    else:
        Z = _regress(X @ C, C.T @ C)
    sizes, F = _step_sizes(Z), given.transition
    if F is None:
        F = _regress(Z[1:].T @ Z[:-1], Z[:-1].T @ Z[:-1])
    # How a step divides between the two noises is unknown, so each starts with a part.
    R = np.diag(np.mean((X - offset - Z @ C.T) ** 2, axis=0).clip(max=1) + 0.25)
    guess = System(F, C, np.diag(sizes**2 / 2), R, Z[0], np.diag(sizes**2), offset)
    return System(*(g if p is None else p for p, g in zip(given, guess, strict=True))), sizes


def _maximise(
    system: System, free: list[str], sequences: list[Array], found: list[States]
) -> System:
    """Covariances come from residuals, never as differences of large second moments."""
    F, C, Q, R, m0, P0, offset = system
    before, after = (
        np.vstack([s.means[part] for s in found]) for part in (slice(-1), slice(1, None))
    )
    P_before, P_after = (
        sum(s.covariances[part].sum(axis=0) for s in found) for part in (slice(-1), slice(1, None))
    )
    lagged = np.sum([s.lagged for s in found], axis=0)
    if "transition" in free and len(before):
        F = _regress(after.T @ before + lagged, before.T @ before + P_before)
    if "transition_cov" in free and len(before):
        errors, mixed = after - before @ F.T, F @ lagged.T
        Q = _floored(
            (errors.T @ errors + P_after - mixed - mixed.T + F @ P_before @ F.T) / len(errors)
        )

    X = np.vstack(sequences)
    kept = ~np.isnan(X).all(axis=1)
    Z = np.vstack([s.means for s in found])[kept]
    P = np.concatenate([s.covariances for s in found])[kept]
    (X, with_states, with_itself), spread = expected_rows(system, X[kept], Z, P), P.sum(axis=0)
    if "observation" in free:
        centred = Z - Z.mean(axis=0)
        C = _regress(X.T @ centred + with_states, centred.T @ centred + spread)
        offset = X.mean(axis=0) - C @ Z.mean(axis=0)
    if "observation_cov" in free:
        errors, mixed = X - offset - Z @ C.T, C @ with_states.T
        R = _floored(
            (errors.T @ errors + with_itself - mixed - mixed.T + C @ spread @ C.T) / len(X)
        )

    firsts = np.array([s.means[0] for s in found])
    if "initial_mean" in free:
        m0 = firsts.mean(axis=0)
    if "initial_cov" in free:
        P0 = _floored(
            np.mean([s.covariances[0] for s in found], axis=0)
            + (firsts - m0).T @ (firsts - m0) / len(found)
        )
    return System(F, C, Q, R, m0, P0, offset)


def learn(given: System, sequences: list[Array], k: int, tol: float) -> Steps:
    """None marks a part to learn. The loss is minus the log-likelihood per step."""
    X, free = np.vstack(sequences), [name for name, part in given._asdict().items() if part is None]
    origin = np.nanmean(X, axis=0) * ("observation" in free)
    filled = _interpolated(X - origin)
    sensors = _step_sizes(filled)
    start, states = _start(given.rescaled(np.ones(k), 1 / sensors), filled / sensors, k)
    start = start.rescaled(1 / states, np.ones(len(sensors)))
    sequences = [(s - origin) / sensors for s in sequences]
    log_scales = np.sum(~np.isnan(X) * np.log(sensors))
    ends = np.cumsum([getattr(start, name).size for name in free])[:-1]

    # Covariances travel as square roots, so that any extrapolation is a valid one.
    def pack(system: System) -> Array:
        parts = ((name in _COVARIANCES, getattr(system, name)) for name in free)
        return np.concatenate([(square_root(p) if is_cov else p).ravel() for is_cov, p in parts])

    def unpack(point: Array) -> System:
        parts = {
            name: part.reshape(getattr(start, name).shape)
            for name, part in zip(free, np.split(point, ends), strict=True)
        }
        return start._replace(
            **{
                name: _floored(part @ part.T) if name in _COVARIANCES else part
                for name, part in parts.items()
            }
        )

    def update(point: Array) -> tuple[Array, float]:
        system = unpack(point)
        found = [infer(system, sequence, smooth=True) for sequence in sequences]
        loss = (log_scales - sum(s.log_likelihood for s in found)) / len(X)
        if not all(np.abs(s.means).max() + s.covariances.max() < 1e100 for s in found):
            return point, np.inf  # extrapolated into an explosive system
        return pack(_maximise(system, free, sequences, found)), loss

    for step in accelerate(update, pack(start), lambda a, b: a - b <= tol * X.shape[1]):
        system = unpack(step.state).rescaled(states, sensors)
        system = system._replace(observation_offset=system.observation_offset + origin)
        yield step._replace(
            state=System(*(s if p is None else p for p, s in zip(given, system, strict=True)))
        )
