"""Twin support vector machine: one plane per class, close to that class and far from the others."""

import warnings
from numbers import Integral
from typing import Any, Self, get_args

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fire.models import twin_solvers
from fire.models.expansion import Kernel, KernelExpansion, KernelName, convert_to_decision
from fire.models.validation import check_choice, check_integer, check_number, encode_labels
from fire.utils.errors import InputError

AUTO_EXACT_SAMPLES = 500
AUTO_MAX_ENTRIES = 110_000_000  # keeps the kernel matrix below 1 GB
CACHE_BLOCK_ENTRIES = 1 << 16
MAX_EXACT_SAMPLES = 6000
MIN_SCHUR_RIDGE = 2**-12  # the rounding error of the Schur complement scales with 1 / ridge
SOLVERS = {"fast": twin_solvers.solve_factored, "cvxopt": twin_solvers.solve_cvxopt}


class TwinSVC(ClassifierMixin, BaseEstimator):
    """Classify each sample by the nearest class plane. Standardize the features first.

    Parameters
    ----------
    c1, c2 : float, default=1.0
        Penalties on margin violations for the planes of the first and second class. With more than two
        classes, every plane uses their geometric mean, so the result is independent of the class order.
    sigma : float or "scale", default="scale"
        Kernel bandwidth. "scale" is sqrt(sum of the feature variances / 2).
    ridge : float, default=2**-7
        L2 penalty on the plane coefficients.
    kernel : {"rbf", "linear", "poly"}, default="rbf"
        See `fire.models.expansion.Kernel`.
    landmarks : int, array-like of shape (n_landmarks, n_features), "auto" or None, default="auto"
        Kernel centers. None uses all samples (the exact kernel, at most 6000) and an integer draws that
        many. "auto" is exact up to 500 samples and uses `choose_landmark_count` above that. Ignored by
        the linear kernel.
    solver : {"fast", "cvxopt"}, default="fast"
        Active-set solver, or the reference interior-point solver.
    degree : int, default=3
        Degree of the polynomial kernel.
    random_state : int, RandomState or None, default=0
        Seed of the landmark sampling.

    Attributes
    ----------
    expansion_ : KernelExpansion
        Fitted decision function.

    Examples
    --------
    >>> TwinSVC().fit([[0, 0], [1, 1], [0, 1], [1, 0]], ["even", "even", "odd", "odd"]).predict([[0.9, 0.1]])
    array(['odd'], dtype='<U4')
    """

    integer_parameters = ("landmarks",)  # see `fire.search.space.SearchSpace`

    def __init__(
        self,
        *,
        c1: float = 1.0,
        c2: float = 1.0,
        sigma: float | str = "scale",
        ridge: float = 2**-7,
        kernel: KernelName = "rbf",
        landmarks: Any = "auto",
        solver: str = "fast",
        degree: int = 3,
        random_state: Any = 0,
    ) -> None:
        self.c1 = c1
        self.c2 = c2
        self.sigma = sigma
        self.ridge = ridge
        self.kernel = kernel
        self.landmarks = landmarks
        self.solver = solver
        self.degree = degree
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Fit one plane per class to `X` (n_samples, n_features) and labels `y` (n_samples,)."""
        self.check_parameters()
        X, y = validate_data(self, X, y, dtype=np.float64, order="C")
        self.classes_, labels = encode_labels(y)
        if self.solver == "cvxopt":
            _check_size(len(X), "solver='cvxopt'", "solver='fast'")
        sigma = _estimate_sigma(X) if isinstance(self.sigma, str) else self.sigma
        kernel, exact = Kernel(self.kernel, sigma, self.degree), False
        if self.kernel == "linear":
            points = compute_linear_basis(X)
            design, metric = twin_solvers.append_intercept(X @ points.T), None
        elif (landmarks := self.choose_landmarks(X)) is not None:
            points = landmarks
            design, metric = _build_design_matrix(kernel, X, points), kernel(points, points)
        else:
            points, exact = X.copy(), True
            design = metric = kernel(points, points)
        planes, converged = self.solve_folds(design, labels, np.ones((1, len(X)), bool), exact=exact)
        if not converged:
            message = f"The solver did not converge. Standardize `X` or increase `ridge` (got {self.ridge})."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        (planes,) = twin_solvers.normalize_planes(planes, metric)
        weights = planes[:, :-1].T.copy()
        if self.kernel == "linear":
            points, weights = weights.T @ points, np.eye(len(planes))
        self.expansion_ = KernelExpansion(kernel, points, weights, planes[:, -1].copy(), "nearest")
        return self

    def solve_folds(
        self, design: np.ndarray, labels: np.ndarray, train_masks: np.ndarray, *, exact: bool
    ) -> twin_solvers.Solution:
        """Solve for the unnormalized planes of every fold.

        Parameters
        ----------
        design : ndarray of shape (n_samples, n_points + 1), or (n_samples, n_samples) if `exact`
            Kernel matrix between the samples and the points, followed by a column of ones unless `exact`.
        labels : ndarray of shape (n_samples,)
            Class indices.
        train_masks : ndarray of shape (n_folds, n_samples), bool
            Training samples of each fold.
        exact : bool
            Whether the points are the samples, so that each fold also excludes its test columns.

        Returns
        -------
        planes : ndarray of shape (n_folds, n_classes, n_points + 1)
            Coefficients followed by the intercept.
        converged : bool
            Whether every dual converged.
        """
        penalties = self.compute_penalties(labels.max() + 1)
        problem = twin_solvers.TwinProblem(labels, train_masks, penalties, self.ridge)
        if not exact:
            return SOLVERS[self.solver](design, problem)
        if self.solver == "fast" and self.kernel == "rbf" and self.ridge >= MIN_SCHUR_RIDGE:
            return twin_solvers.solve_schur(design, problem)
        return twin_solvers.solve_each_fold(SOLVERS[self.solver], design, problem, add_intercept=True)

    def compute_penalties(self, n_classes: int) -> np.ndarray:
        """Return the penalty c of each class plane, shape (n_classes,)."""
        penalties = np.array([self.c1, self.c2], float)
        return penalties if n_classes == 2 else np.full(n_classes, np.sqrt(penalties.prod()))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return negated plane distances, shape (n_samples, n_classes); d0 - d1, (n_samples,) if binary."""
        return convert_to_decision(self._compute_scores(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return the class of the nearest plane for each sample of `X`, shape (n_samples,)."""
        class_indices = self._compute_scores(X).argmax(axis=1)
        return self.classes_[class_indices]

    def choose_landmarks(self, X: np.ndarray) -> np.ndarray | None:
        """Return the kernel centers (n_landmarks, n_features) for `X`, or None for the exact kernel."""
        landmarks = self.landmarks
        if isinstance(landmarks, str):
            landmarks = None if len(X) <= AUTO_EXACT_SAMPLES else choose_landmark_count(*X.shape)
        if landmarks is not None and not isinstance(landmarks, Integral):
            points = check_array(landmarks, dtype=np.float64, copy=True, input_name="landmarks")
            if points.shape[1] != X.shape[1]:
                raise InputError(f"`landmarks` has {points.shape[1]} features, but `X` has {X.shape[1]}.")
            return points
        if landmarks is None or int(landmarks) >= len(X):
            _check_size(len(X), "The exact kernel", "landmarks='auto'")
            return None
        _check_size(int(landmarks), "`landmarks`", "fewer landmarks")
        return X[check_random_state(self.random_state).choice(len(X), landmarks, replace=False)]

    def check_parameters(self) -> None:
        """Raise `InputError` for the first invalid parameter."""
        check_choice("kernel", self.kernel, get_args(KernelName))
        check_choice("solver", self.solver, SOLVERS)
        for name in ("c1", "c2", "ridge", *(() if self.sigma == "scale" else ("sigma",))):
            check_number(name, getattr(self, name))
        check_integer("degree", self.degree)
        if np.isscalar(self.landmarks) and self.landmarks != "auto":
            check_integer("landmarks", self.landmarks)

    def _compute_scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.expansion_.compute_scores(validate_data(self, X, dtype=np.float64, reset=False))


def choose_landmark_count(n_samples: int, n_features: int) -> int:
    """Return max(3.5 sqrt(`n_samples`), min(`n_features`, 500), 100), capped to limit memory.

    Examples
    --------
    >>> [choose_landmark_count(*shape) for shape in ((690, 14), (1000, 350), (10**5, 20), (10**6, 20))]
    [100, 350, 1100, 500]
    """
    max_count = max(AUTO_MAX_ENTRIES / n_samples, 500)
    return int(min(max(3.5 * n_samples**0.5, min(n_features, 500), 100), max_count))


def compute_linear_basis(X: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis, shape (min(X.shape), n_features), that spans the plane normals."""
    _check_size(min(X.shape), f"kernel='linear' with over {MAX_EXACT_SAMPLES:,} features", "kernel='rbf'")
    return np.linalg.qr(X.T)[0].T if X.shape[1] > len(X) else np.eye(X.shape[1])


def _build_design_matrix(kernel: Kernel, X: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Build [kernel(X, points) 1] in blocks, without a second full-size array."""
    design, block_size = np.empty((len(X), len(points) + 1)), CACHE_BLOCK_ENTRIES // len(points)
    design[:, -1] = 1
    for start in range(0, len(X), block_size):
        design[start : start + block_size, :-1] = kernel(X[start : start + block_size], points)
    return design


def _estimate_sigma(X: np.ndarray) -> float:
    return float(np.sqrt(X.var(axis=0).sum() / 2)) if np.ptp(X, axis=0).any() else 1.0


def _check_size(n_samples: int, option: str, alternative: str) -> None:
    if n_samples > MAX_EXACT_SAMPLES:
        message = f"{option} supports at most {MAX_EXACT_SAMPLES:,} samples, got {n_samples:,}."
        raise InputError(f"{message} Use {alternative}.")
