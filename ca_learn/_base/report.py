"""What to report of a fit, read from the attributes that mean the same in every estimator."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ca_learn._base.summary import Summary, Table
from ca_learn._core.backend import to_numpy
from ca_learn._solvers.inference import wilks

_FACTS = {
    "n_samples_seen_": "samples",
    "n_features_in_": "features",
    "svd_solver_": "solver",
    "noise_source_": "noise",
    "n_connected_components_": "connected components",
    "noise_variance_": "noise variance",
    "shrinkage_": "shrinkage",
    "alpha_": "alpha",
    "additive_constant_": "additive constant",
    "inertia_": "inertia",
    "stress_": "stress",
    "reconstruction_err_": "reconstruction error",
    "dual_gap_": "duality gap",
}
_PER_COMPONENT = {
    "explained_variance_": "variance",
    "eigenvalues_": "eigenvalue",
    "snr_": "signal_to_noise",
    "correlations_": "correlation",
    "y_explained_variance_ratio_": "share_of_y",
    "explained_variance_ratio_": "share",
}
_PER_FEATURE = {
    "communalities_": "communality",
    "uniquenesses_": "uniqueness",
    "heywood_": "heywood",
    "vip_": "vip",
}


def feature_names(estimator: Any) -> list[str]:
    names = getattr(estimator, "feature_names_in_", None)
    return [f"x{j}" for j in range(estimator.n_features_in_)] if names is None else list(names)


def component_names(estimator: Any, k: int) -> list[str]:
    return [f"{estimator._component_name}{j + 1}" for j in range(k)]


def loadings_of(estimator: Any) -> np.ndarray | None:
    """The (n_features, n_components) matrix by which a user reads the components."""
    if getattr(estimator, "kernel", "linear") != "linear":
        return None
    for name in ("loadings_", "x_loadings_", "mixing_", "scalings_", "observation_", "components_"):
        if (matrix := getattr(estimator, name, None)) is not None and matrix.ndim == 2:
            return to_numpy(matrix.T if name == "components_" else matrix)[
                :, : estimator._n_features_out
            ]
    return None


def matrix_table(
    label: str, rows: Sequence[Any], columns: Sequence[Any], matrix: Any, **more: Any
) -> Table:
    named = dict(zip(map(str, columns), to_numpy(matrix).T, strict=True))
    return Table({label + " " * (label in named): list(rows), **named, **more})


def _present(estimator: Any, names: dict[str, str]) -> dict[str, Any]:
    found = {label: getattr(estimator, name, None) for name, label in names.items()}
    return {label: value for label, value in found.items() if value is not None}


def _facts(estimator: Any) -> dict[str, Any]:
    facts = {
        label: value
        for label, value in _present(estimator, _FACTS).items()
        if getattr(value, "ndim", 0) == 0
    }
    facts |= {
        label: ", ".join(f"{v:.3g}" for v in value)
        for label, value in facts.items()
        if isinstance(value, tuple)
    }
    if (converged := getattr(estimator, "converged_", None)) is not None:
        facts |= {
            "iterations": estimator.n_iter_,
            "converged": converged,
            "loss": estimator.loss_curve_[-1],
        }
    return facts


def summarise(estimator: Any) -> Summary:
    tables, features = {}, feature_names(estimator)
    if columns := {label: to_numpy(v) for label, v in _present(estimator, _PER_COMPONENT).items()}:
        if "share" in columns:
            columns["cumulative"] = np.cumsum(columns["share"])
        names = component_names(estimator, len(next(iter(columns.values()))))
        tables["components"] = Table({"component": names, **columns})
    if (loadings := loadings_of(estimator)) is not None:
        names = component_names(estimator, loadings.shape[1])
        more = _present(estimator, _PER_FEATURE)
        tables["loadings"] = matrix_table(
            "feature", features, names, loadings, **{k: to_numpy(v) for k, v in more.items()}
        )
        if hasattr(estimator, "y_loadings_"):
            targets = estimator._y_names or [f"y{j}" for j in range(estimator.y_loadings_.shape[0])]
            if len(targets) == estimator.y_loadings_.shape[0]:
                tables["y loadings"] = matrix_table("target", targets, names, estimator.y_loadings_)
    if hasattr(estimator, "labels_"):
        sizes = (
            estimator.cluster_sizes_
            if hasattr(estimator, "cluster_sizes_")
            else np.bincount(estimator.labels_)
        )
        sizes = to_numpy(sizes)
        tables["clusters"] = Table(
            {"cluster": range(len(sizes)), "size": sizes, "share": sizes / sizes.sum()}
        )
    if hasattr(estimator, "priors_"):
        tables["classes"] = Table(
            {"class": to_numpy(estimator.classes_), "prior": to_numpy(estimator.priors_)}
        )
    if (
        centres := getattr(estimator, "cluster_centers_", getattr(estimator, "means_", None))
    ) is not None:
        groups = to_numpy(getattr(estimator, "classes_", range(centres.shape[0]))).tolist()
        tables["means"] = matrix_table("feature", features, groups, centres.T)
    if hasattr(estimator, "embedding_") and not hasattr(estimator, "labels_"):
        Z = to_numpy(estimator.embedding_)
        tables["embedding"] = matrix_table(
            "row", range(len(Z)), component_names(estimator, Z.shape[1]), Z
        )
    return Summary(type(estimator).__name__, _facts(estimator), tables)


def add_wilks(
    summary: Summary, squares: Any, n: float, ranks: tuple[int, int], shrunk: bool
) -> None:
    """Wilks' tests on all the squared canonical correlations, where they hold."""
    if shrunk:
        summary.facts["tests"] = "Wilks' do not hold under shrinkage; use permutation_test"
    elif min(ranks):
        summary.tables["tests"] = Table(wilks(to_numpy(squares).astype(float), n, *ranks))


def axes_table(core: Any, factors: list[Any]) -> Table:
    sizes = [rank if U is None else U.shape[0] for rank, U in zip(core.shape, factors, strict=True)]
    return Table({"axis": range(len(sizes)), "size": sizes, "rank": list(core.shape)})
