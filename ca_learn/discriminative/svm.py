"""The linear support vector machine."""

from contextlib import nullcontext
from itertools import combinations
from typing import Any, Self

import numpy as np
from scipy import sparse

from ca_learn._base.classifier import LinearClassifier
from ca_learn._base.estimator import fitting
from ca_learn._base.parameters import FLAG, MAPPING, number, one_of, require_classes
from ca_learn._base.report import feature_names, matrix_table
from ca_learn._base.summary import Summary, Table
from ca_learn._base.targets import check_labels, check_weights
from ca_learn._core.backend import (
    Array,
    beside,
    double,
    like,
    namespace,
    rows_of,
    squared_norms,
    to_numpy,
    zeros,
)
from ca_learn._core.blocks import add, map_rows, reduce_rows
from ca_learn._core.projection import centre
from ca_learn._core.threads import serial_blas
from ca_learn._solvers import svm
from ca_learn._solvers.svm_interior import Problem, Shared, Solution


class LinearSVM(LinearClassifier):
    r"""Linear SVM: minimise :math:`\|w\|^2 / 2 + C \sum_i \max(0, 1 - y_i (w^T x_i + b))`.

    The intercept :math:`b` is not penalised, so shifting the data changes nothing else. The
    answer comes with a certificate: the gap to a lower bound on the optimum.

    Parameters
    ----------
    C : float, default=1.0
    loss : {"hinge", "squared_hinge"}, default="hinge"
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", default=None
        Multiplies C for the rows of each class.
    multi_class : {"ovr", "ovo"}, default="ovr"
        One problem per class against the rest, or one per pair of classes.
    warm_start : bool, default=False
        Start from the last fit, as along a path of C.
    tol : float, default=1e-4
        The bound on the duality gap, relative to the objective.
    max_iter : int, default=1000
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    coef_ : array of shape (n_problems, n_features)
        With two classes there is one problem. Under "ovo" the pairs are (0, 1), (0, 2), ...,
        and positive means the later class.
    intercept_, margin_ : array of shape (n_problems,)
        The margin is :math:`2 / \|w\|`.
    dual_gap_ : float
        The largest relative gap of the problems.
    support_ : array of int
        The rows that are a support vector of any problem.
    classes_ : array of shape (n_classes,)
    n_iter_ : int
    loss_curve_ : list of float
        The objective, summed over the problems.

    Examples
    --------
    >>> from ca_learn import LinearSVM
    >>> svm = LinearSVM(C=100).fit([[2000], [2002], [2006], [2009]], ["a", "a", "b", "b"])
    >>> svm.support_, svm.margin_.round(4)
    (array([1, 2]), array([4.]))
    """

    _takes = ("sparse", "device")
    _rules = {
        "C": number(0, strict=True),
        "loss": one_of("hinge", "squared_hinge"),
        "fit_intercept": FLAG,
        "class_weight": MAPPING | one_of("balanced", None),
        "multi_class": one_of("ovr", "ovo"),
        "warm_start": FLAG,
    }
    intercept_: Array
    margin_: Array
    support_: Array
    _pairs: Array

    def __init__(
        self,
        C: float = 1.0,
        *,
        loss: str = "hinge",
        fit_intercept: bool = True,
        class_weight: Any = None,
        multi_class: str = "ovr",
        warm_start: bool = False,
        tol: float = 1e-4,
        max_iter: int = 1000,
        verbose: bool = False,
    ) -> None:
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.multi_class = multi_class
        self.warm_start = warm_start
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose

    @fitting
    def fit(self, X: Array, y: Array, sample_weight: Array = None) -> Self:
        """Fit the separating planes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        X = self._check_fit_input(X)
        labels = check_labels(y, X, type(self).__name__)
        costs = self._costs(labels, check_weights(sample_weight, X))
        used = np.flatnonzero(costs > 0)
        classes, codes = np.unique(labels[used], return_inverse=True)
        c, costs = require_classes(classes), costs[used]
        rows, origin, rest = self._centred(
            X if len(used) == X.shape[0] else rows_of(X, used), costs
        )
        # A row of the design has +1 and -1 for the two sides of a problem, else 0.
        design = 2 * np.eye(c) - 1
        if c == 2 or self.multi_class == "ovo":
            design = np.array([np.eye(c)[j] - np.eye(c)[i] for i, j in combinations(range(c), 2)])
        members = [np.flatnonzero(sides[codes]) for sides in design]
        if (span := svm.shared_span(rows, len(design))) is not None:
            rows = rows @ span.T

        shared: Shared = {}

        def solver(i: int, start: Solution | None) -> Any:
            part = rows if len(members[i]) == len(used) else rows_of(rows, members[i])
            sides = (beside(a[members[i]], origin) for a in (design[i][codes], costs))
            problem = Problem(part, *sides, self.loss == "squared_hinge", self.fit_intercept, rest)  # type: ignore[call-arg]
            if start is not None and span is not None:
                start = start._replace(w=span @ start.w)
            prepared = shared if design.all() else {}
            yield from svm.solve(problem, self.tol, start, prepared, len(design))

        def publish(model: LinearSVM, solutions: list[Solution]) -> None:
            support = np.concatenate(
                [used[m[to_numpy(s.alpha) > 0]] for m, s in zip(members, solutions, strict=True)]
            )
            model.classes_, model.support_ = (
                classes,
                beside(np.bincount(support).nonzero()[0], origin),
            )
            model._pairs = like(design, X) if c > 2 and self.multi_class == "ovo" else None
            if span is not None:
                solutions = [s._replace(w=s.w @ span) for s in solutions]
            model._publish(X, origin, solutions)

        solvers = [solver(*pair) for pair in enumerate(self._starts(classes, len(design), origin))]
        threaded = svm.worth_threads(rows)
        with serial_blas() if X.shape[1] > 30 else nullcontext():
            self._iterate([svm.in_step(solvers, threaded)], publish)
        return self._classes_beside(y)

    def _costs(self, labels: np.ndarray, weights: Array) -> np.ndarray:
        weights = np.ones(len(labels)) if weights is None else to_numpy(weights)
        if self.class_weight is None:
            return self.C * weights
        classes, codes = np.unique(labels, return_inverse=True)
        if self.class_weight == "balanced":
            totals = np.bincount(codes, weights)
            return (
                self.C
                * weights
                * totals[totals > 0].mean()
                / np.where(totals > 0, totals, 1)[codes]
            )
        for label, value in self.class_weight.items():
            number(0).check(f"class_weight[{label!r}]", value, type(self).__name__)
        named = set(self.class_weight)
        if named - set(classes.tolist()) and set(classes.tolist()) - named:
            raise ValueError(
                f"class_weight names {named}, but the classes are {classes}. Use those."
            )
        return (
            self.C
            * weights
            * np.array([self.class_weight.get(c, 1.0) for c in classes.tolist()])[codes]
        )

    def _centred(self, X: Array, costs: np.ndarray) -> tuple[Array, Array, Array]:
        X = double(X)
        origin = zeros(X.shape[1], X)
        if self.fit_intercept:
            origin = reduce_rows(lambda block, w: w @ block, add, X, beside(costs / costs.sum(), X))
        if sparse.issparse(X):
            rows, rest = centre(X, origin)
            return rows, origin, rest
        return map_rows(lambda block: centre(block, origin)[0], X), origin, None

    def _starts(self, classes: np.ndarray, n_problems: int, origin: Array) -> list[Solution | None]:
        if (
            not hasattr(self, "coef_")
            or self.coef_.shape != (n_problems, origin.shape[0])
            or not np.array_equal(classes, to_numpy(self.classes_))
        ):
            return [None] * n_problems
        coef = to_numpy(double(self.coef_))
        biases = to_numpy(self._bias) + coef @ (to_numpy(origin) - to_numpy(self._origin))
        duals = self._duals or [np.empty(0)] * n_problems
        return [Solution(*start, 1.0) for start in zip(coef, biases.tolist(), duals, strict=True)]

    def _publish(self, X: Array, origin: Array, solutions: list[Solution]) -> None:
        xp = namespace(origin)
        coef = xp.stack([solution.w for solution in solutions])
        self._set_rule(X, origin, coef, beside(np.array([s.b for s in solutions]), origin))
        self._store(
            X,
            margin_=2 / (xp.sqrt(squared_norms(coef)) + 1e-30),
            dual_gap_=max(s.gap for s in solutions),
        )
        self._duals = [to_numpy(s.alpha) for s in solutions] if self.warm_start else None

    def _decide(self, X: Array) -> Array:
        decisions = super()._decide(X)
        return (
            decisions if self._pairs is None else svm.votes(decisions, like(self._pairs, decisions))
        )

    def _add_to(self, summary: Summary) -> None:
        classes = to_numpy(self.classes_).tolist()
        names = (
            classes
            if len(classes) > 2 and self._pairs is None
            else [f"{b} against {a}" for a, b in combinations(classes, 2)]
        )
        summary.facts["support vectors"] = self.support_.shape[0]
        summary.tables["margins"] = Table(
            {
                "problem": names,
                "margin": to_numpy(self.margin_),
                "intercept": to_numpy(self.intercept_),
            }
        )
        summary.tables["weights"] = matrix_table(
            "feature", feature_names(self), names, self.coef_.T
        )
