"""Solvers for the twin SVM planes, on one training set or on all its folds at once.

For the plane of one class, its samples are the positives and all other samples the negatives. With H and
G their rows of the design matrix [features 1], the plane w minimizes
|Hw|^2 / 2 + ridge |w|^2 / 2 + c sum(max(0, 1 + Gw)). The dual is a box QP in Q = G inv(H'H + ridge I) G'.

Every solver returns the planes, of shape (n_folds, n_classes, n_features + 1) with the intercept last, and
whether every dual converged.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from fire.models import box_qp
from fire.models.twin_linalg import compute_inverse_root, solve_fold_duals, whiten_rows

MIN_RELATIVE_RIDGE = 1e-12  # relative to diag(H'H); a smaller ridge is lost to rounding
MIN_UPDATE_FRACTION = 0.78  # training fraction above which a low-rank update is faster than a rebuild
SCREENING_THRESHOLD = 4000  # samples
SCREENING_STRIDE = 10
SCREENING_MARGIN = 0.1


class TwinProblem(NamedTuple):
    """Labels, folds and hyperparameters of a twin SVM fit.

    Attributes
    ----------
    labels : ndarray of shape (n_samples,)
        Class indices.
    train_masks : ndarray of shape (n_folds, n_samples), bool
        Training samples of each fold.
    penalties : ndarray of shape (n_classes,)
        The c of each plane.
    ridge : float
        L2 penalty on the plane coefficients.
    """

    labels: np.ndarray
    train_masks: np.ndarray
    penalties: np.ndarray
    ridge: float


class SchurSystem(NamedTuple):
    """S = KK' + 1 after eliminating the positives p, which leaves the negatives n.

    Attributes
    ----------
    positives, negatives : ndarray
        Sample indices p and n.
    root : ndarray
        R, with RR' = inv(S_pp + ridge I).
    whitened_products, whitened_kernel : ndarray
        S_np R and K[:, p] R.
    complement : ndarray
        S_nn - S_np RR' S_pn, which equals ridge * Q.
    """

    positives: np.ndarray
    negatives: np.ndarray
    root: np.ndarray
    whitened_products: np.ndarray
    whitened_kernel: np.ndarray
    complement: np.ndarray


type Solution = tuple[np.ndarray, bool]
type Solver = Callable[[np.ndarray, TwinProblem], Solution]


def solve_factored(design: np.ndarray, problem: TwinProblem) -> Solution:
    """Solve `problem` on `design` (n_samples, n_features + 1) with Q = ZZ', in memory linear in n_samples."""
    labels, train_masks, penalties, ridge = problem
    planes, converged = np.empty((len(train_masks), len(penalties), design.shape[1])), True
    for label, penalty in enumerate(penalties):
        is_positive, multipliers = labels == label, np.zeros(len(labels))
        blocks = np.array_split(np.flatnonzero(is_positive), 1 + is_positive.sum() // SCREENING_THRESHOLD)
        gram = _add_ridge(reduce(np.add, (_compute_gram(design[block]) for block in blocks)), ridge)
        for fold, train_mask in enumerate(train_masks):
            root = compute_inverse_root(gram, design[is_positive & ~train_mask])
            negatives = np.flatnonzero(~is_positive & train_mask)
            if len(negatives) > SCREENING_THRESHOLD:
                planes[fold, label], is_solved = _solve_screened(design, root, negatives, penalty)
            else:
                alpha = multipliers[negatives]  # warm start from the previous fold
                dual_factor = whiten_rows(design[negatives], root)
                is_solved = box_qp.solve_qp(dual_factor, penalty, alpha, factored=True)
                multipliers[negatives], planes[fold, label] = alpha, -(root @ (alpha @ dual_factor))
            converged &= is_solved
    return planes, converged


def _solve_screened(design: np.ndarray, root: np.ndarray, inactive: np.ndarray, penalty: float) -> Solution:
    """Solve on a reweighted subsample, then add `inactive` samples until none violates the margin."""
    dual_factor, alpha = np.empty((len(inactive), design.shape[1])), np.empty(0)
    is_added, upper = np.arange(len(inactive)) % SCREENING_STRIDE == 0, penalty * SCREENING_STRIDE
    while True:
        new_rows = dual_factor[len(alpha) :][: np.count_nonzero(is_added)]
        whiten_rows(design.take(inactive[is_added], axis=0, out=new_rows, mode="clip"), root)
        inactive, alpha = inactive[~is_added], np.append(np.minimum(alpha, upper), np.zeros(len(new_rows)))
        converged = box_qp.solve_qp(dual_factor[: len(alpha)], upper, alpha, factored=True)
        plane = -(root @ (alpha @ dual_factor[: len(alpha)]))
        slack = -(design @ plane)[inactive] - 1
        if upper == penalty and not (slack < -box_qp.TOLERANCE).any():
            return plane, converged
        is_added, upper = slack < SCREENING_MARGIN, penalty


def solve_schur(kernel: np.ndarray, problem: TwinProblem) -> Solution:
    """Solve `problem` on the exact `kernel` (n_samples, n_samples), where a fold also removes columns.

    The Q of each class is built once as a Schur complement, and each fold applies a low-rank update to it.
    """
    labels, train_masks, penalties, ridge = problem
    if train_masks.mean() < MIN_UPDATE_FRACTION:
        return solve_each_fold(solve_schur, kernel, problem, add_intercept=False)
    products = _compute_gram(kernel)
    products += 1
    coefficients, converged = np.zeros((len(train_masks), len(penalties), len(labels))), True
    update_rows = kernel[:0] if train_masks.all() else kernel  # needed only if a fold removes columns
    for label, penalty in enumerate(penalties):
        system = _eliminate_class(products, update_rows, labels == label, ridge)
        upper = penalty / ridge  # the complement is ridge * Q
        coefficients[:, label], is_solved = solve_fold_duals(
            tuple(system), kernel, train_masks, upper, box_qp.get_solver_callback(), box_qp.MAX_ITERATIONS
        )
        converged &= is_solved
    weights = (coefficients.reshape(-1, len(labels)) @ kernel).reshape(coefficients.shape)
    intercepts = coefficients.sum(axis=2, keepdims=True)
    return np.concatenate([weights * train_masks[:, None], intercepts], axis=2), converged


def solve_each_fold(
    solver: Solver, kernel: np.ndarray, problem: TwinProblem, *, add_intercept: bool
) -> Solution:
    """Run `solver` on each fold's submatrix of the exact `kernel`, with a ones column if `add_intercept`."""
    labels, train_masks, penalties, ridge = problem
    planes, converged = np.zeros((len(train_masks), len(penalties), len(labels) + 1)), True
    for fold_planes, mask in zip(planes, train_masks, strict=True):
        submatrix = kernel[mask].compress(mask, axis=1)
        design = append_intercept(submatrix) if add_intercept else submatrix
        solution, is_solved = solver(design, TwinProblem(labels[mask], mask[None, mask], penalties, ridge))
        fold_planes[:, np.append(mask, True)] = solution[0]
        converged &= is_solved
    return planes, converged


def solve_cvxopt(design: np.ndarray, problem: TwinProblem) -> Solution:
    """Solve `problem` on `design` (n_samples, n_features + 1) with a dense Q and an interior-point method."""
    from cvxopt import matrix, solvers, spmatrix

    labels, train_masks, penalties, ridge = problem
    planes, converged = np.empty((len(train_masks), len(penalties), design.shape[1])), True
    for fold, label in np.ndindex(planes.shape[:2]):
        positives = design[train_masks[fold] & (labels == label)]
        negatives = design[train_masks[fold] & (labels != label)]
        primal_map = np.linalg.solve(positives.T @ positives + ridge * np.eye(design.shape[1]), negatives.T)
        size, options = len(negatives), {"show_progress": False}
        constraints = spmatrix([-1.0] * size + [1.0] * size, range(2 * size), [*range(size)] * 2)
        bounds, dual = matrix(np.repeat([0.0, penalties[label]], size)), matrix(negatives @ primal_map)
        result = solvers.qp(dual, matrix(-np.ones(size)), constraints, bounds, options=options)
        converged &= result["status"] == "optimal"
        planes[fold, label] = -primal_map @ np.ravel(result["x"])
    return planes, converged


def normalize_planes(planes: np.ndarray, metric: np.ndarray | None) -> np.ndarray:
    """Scale `planes` to unit normals under `metric`: the kernel matrix of the points, or None if linear."""
    normals = planes[..., :-1].reshape(-1, planes.shape[-1] - 1)
    squared_norms = np.einsum("ij,ij->i", normals if metric is None else normals @ metric, normals)
    # Constant features give a zero normal; the intercept then determines the prediction.
    return planes / np.sqrt(np.maximum(squared_norms, 1e-24)).reshape(*planes.shape[:-1], 1)


def append_intercept(features: np.ndarray) -> np.ndarray:
    """Append a column of ones to `features` (n_samples, n_features)."""
    return np.concatenate([features, np.ones((len(features), 1))], axis=1)


def _eliminate_class(products: np.ndarray, kernel: np.ndarray, mask: np.ndarray, ridge: float) -> SchurSystem:
    positives, negatives = np.flatnonzero(mask), np.flatnonzero(~mask)
    negative_rows = products[negatives]
    stacked_rows = np.concatenate([negative_rows.take(positives, axis=1), kernel.take(positives, axis=1)])
    positive_block = _add_ridge(products[positives].take(positives, axis=1), ridge)
    root = compute_inverse_root(positive_block, positive_block[:0])
    whitened_products, whitened_kernel = np.split(whiten_rows(stacked_rows, root), [len(negatives)])
    complement = negative_rows.take(negatives, axis=1)
    complement -= _compute_gram(whitened_products.T)
    return SchurSystem(positives, negatives, root, whitened_products, whitened_kernel, complement)


def _compute_gram(matrix: np.ndarray) -> np.ndarray:
    return matrix.T @ matrix


def _add_ridge(gram: np.ndarray, ridge: float) -> np.ndarray:
    np.fill_diagonal(gram, gram.diagonal() + np.maximum(ridge, MIN_RELATIVE_RIDGE * gram.diagonal()))
    return gram
