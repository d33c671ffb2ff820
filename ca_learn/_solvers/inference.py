"""Classical tests on a correlation matrix or on canonical correlations, under normality."""

import numpy as np
from scipy.special import chdtrc


def _test(statistic: float, dof: float) -> tuple[float, float, float]:
    return statistic, dof, float(chdtrc(dof, statistic))


def sphericity(R: np.ndarray, n: float) -> tuple[float, float, float]:
    """Bartlett's chi-square, degrees of freedom and p-value against R = I."""
    d = len(R)
    return _test(-(n - 1 - (2 * d + 5) / 6) * np.linalg.slogdet(R)[1], d * (d - 1) / 2)


def factor_fit(R: np.ndarray, model: np.ndarray, k: int, n: float) -> tuple[float, float, float]:
    """The likelihood-ratio test that k factors suffice, with Bartlett's correction."""
    d, ratio = len(R), np.linalg.solve(model, R)
    discrepancy = np.trace(ratio) - np.linalg.slogdet(ratio)[1] - d
    return _test((n - 1 - (2 * d + 5) / 6 - 2 * k / 3) * discrepancy, ((d - k) ** 2 - d - k) / 2)


def sampling_adequacy(R: np.ndarray) -> float:
    """Kaiser, Meyer and Olkin's measure: how small partial correlations are beside plain ones."""
    precision = np.linalg.inv(R)
    partial = precision / np.sqrt(np.outer(np.diag(precision), np.diag(precision)))
    plain, partial_squares = (np.sum(np.triu(matrix, 1) ** 2) for matrix in (R, partial))
    return float(plain / (plain + partial_squares or 1.0))


def wilks(squared_correlations: np.ndarray, n: float, p: int, q: int) -> dict[str, np.ndarray]:
    """For each j, the test that correlation j and all later ones are zero."""
    rest = np.cumprod((1 - squared_correlations[: min(p, q)]).clip(1e-300)[::-1])[::-1].clip(1e-300)
    j = np.arange(len(rest))
    statistic, dof = -(n - 1 - (p + q + 1) / 2) * np.log(rest), (p - j) * (q - j)
    return {
        "from_component": j + 1,
        "wilks_lambda": rest,
        "chi_square": statistic,
        "dof": dof,
        "p_value": chdtrc(dof, statistic),
    }
