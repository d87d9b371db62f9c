"""Dense linear algebra that builds the twin SVM dual problem of each fold.

SciPy's BLAS and LAPACK are called from numba, in place and without the GIL, so that candidates can be
evaluated on threads. Arrays are C-ordered, so the Fortran routines receive their transposes.
"""

from functools import partial
from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import njit, types
from numba.extending import get_cython_function_address

from fire.utils.errors import InputError
from fire.utils.runtime import compile_cached

TILE_SIZE = 16  # block size of the transposition, for cache locality

_jit = partial(compile_cached, njit, nogil=True, error_model="numpy")


def _link_routine(library: str, name: str, n_arguments: int) -> Any:
    """Link a routine by symbol name, because numba cannot cache code that contains an address."""
    add_symbol(f"flamelab_{name}", get_cython_function_address(f"scipy.linalg.cython_{library}", name))
    return types.ExternalFunction(f"flamelab_{name}", types.void(*[types.voidptr] * n_arguments))


_dsyrk, _dtrmm = _link_routine("blas", "dsyrk", 10), _link_routine("blas", "dtrmm", 11)
_dpotrf, _dtrtri = _link_routine("lapack", "dpotrf", 5), _link_routine("lapack", "dtrtri", 6)
_LOWER = _LEFT = np.array([ord("L")], np.uint8)
_NO_TRANSPOSE, _TRANSPOSE = np.array([ord("N")], np.uint8), np.array([ord("T")], np.uint8)
_ONE, _MINUS_ONE = np.array([1.0]), np.array([-1.0])


@_jit
def compute_inverse_root(gram: np.ndarray, removed_rows: np.ndarray) -> np.ndarray:
    """Return the upper triangular R (d, d) with RR' = inv(`gram` - D'D), for `removed_rows` D (n, d)."""
    root = np.zeros_like(gram)
    _copy_triangle(gram, np.arange(len(gram)), root)
    _add_gram(root, -1.0, removed_rows, False)
    return _invert_cholesky(root)


@_jit
def whiten_rows(matrix: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Multiply `matrix` (n, d) in place by the upper triangular `root` (d, d), and return it."""
    if matrix.size:  # dtrmm with the inverse factor is faster in OpenBLAS than dtrsm with the factor
        sizes = np.array([len(root), len(matrix)], np.int32)
        m, n, uplo, flag = sizes.ctypes, sizes[1:].ctypes, _LOWER.ctypes, _NO_TRANSPOSE.ctypes
        _dtrmm(_LEFT.ctypes, uplo, flag, flag, m, n, _ONE.ctypes, root.ctypes, m, matrix.ctypes, m)
    return matrix


@_jit
def solve_fold_duals(
    system: tuple, kernel: np.ndarray, train_masks: np.ndarray, upper: float, solver: Any, max_iter: int
) -> tuple[np.ndarray, bool]:
    """Solve the dual problem of one class in every fold.

    Parameters
    ----------
    system : tuple
        Fields of `twin_solvers.SchurSystem`.
    kernel : ndarray of shape (n_samples, n_samples)
        Exact kernel matrix.
    train_masks : ndarray of shape (n_folds, n_samples), bool
        Training samples of each fold.
    upper : float
        Upper bound of the multipliers.
    solver : callable
        Result of `box_qp.get_solver_callback()`.
    max_iter : int
        Iteration limit of `solver`.

    Returns
    -------
    coefficients : ndarray of shape (n_folds, n_samples)
        Each plane as a linear combination of design matrix rows.
    converged : bool
        Whether every dual converged.
    """
    positives, negatives = system[:2]
    coefficients, buffer = np.zeros(train_masks.shape), np.empty(len(negatives) ** 2)
    warm_start, converged = np.zeros(len(negatives)), True
    for fold in range(len(train_masks)):
        train_indices = _find_indices(train_masks[fold], negatives, True)
        n_train = len(train_indices)
        dual, alpha = buffer[: n_train**2].reshape(n_train, n_train), np.empty(n_train)
        for i in range(n_train):
            alpha[i] = warm_start[train_indices[i]]
        factors = _build_fold_dual(system, kernel, train_masks[fold], train_indices, dual)
        converged &= solver(dual, upper, alpha, max_iter)
        for i in range(n_train):
            warm_start[train_indices[i]] = alpha[i]
            coefficients[fold, negatives[train_indices[i]]] = -alpha[i]
        for i, coefficient in enumerate(_compute_positive_coefficients(factors, alpha)):
            coefficients[fold, positives[i]] = coefficient
    return coefficients, converged


@_jit
def _build_fold_dual(
    system: tuple, kernel: np.ndarray, train_mask: np.ndarray, train_indices: np.ndarray, dual: np.ndarray
) -> tuple:
    """Write a fold's Q to `dual` as a low-rank update of the full Q; `train_indices` index the negatives."""
    positives, negatives, root, whitened_products, whitened_kernel, complement = system
    # Removing positive samples projects their directions out of the whitened space, which adds to Q.
    directions = _take_rows(root, _find_indices(train_mask, positives, False)).T.copy()
    whiten_rows(directions, _invert_cholesky(_compute_gram(directions, 1.0, False)))
    # Removing kernel columns constrains their coefficients to zero, which subtracts from Q.
    test_indices = _find_indices(train_mask, np.arange(len(kernel)), False)
    constraints = _take_rows(whitened_kernel, test_indices)
    _subtract_vector(constraints.ravel(), ((constraints @ directions) @ directions.T).ravel())
    train_products = _take_rows(whitened_products, train_indices)
    downdate = train_products @ constraints.T
    for i in range(len(train_indices)):
        kernel_row = kernel[negatives[train_indices[i]]]
        for j in range(len(test_indices)):
            downdate[i, j] = kernel_row[test_indices[j]] - downdate[i, j]
    constraint_root = _compute_gram(constraints, -1.0, True)
    for i in range(len(constraint_root)):
        constraint_root[i, i] += 1
    whiten_rows(downdate, _invert_cholesky(constraint_root))
    _copy_triangle(complement, train_indices, dual)
    _add_gram(dual, 1.0, train_products @ directions, True)
    _add_gram(dual, -1.0, downdate, True)
    for start in range(0, len(dual), TILE_SIZE):
        for i in range(start, len(dual)):
            for j in range(start, min(start + TILE_SIZE, i)):
                dual[i, j] = dual[j, i]
    return root, train_products, directions, constraints, constraint_root, downdate


@_jit
def _compute_positive_coefficients(factors: tuple, alpha: np.ndarray) -> np.ndarray:
    """Compute the plane coefficients of the positive samples from the multipliers `alpha`."""
    root, train_products, directions, constraints, constraint_root, downdate = factors
    residual = alpha @ train_products
    _subtract_vector(residual, directions @ (residual @ directions))
    _subtract_vector(residual, (constraint_root @ (alpha @ downdate)) @ constraints)
    return root @ residual


# The next three functions use loops because numba takes seconds to compile the NumPy equivalents.
@_jit
def _find_indices(mask: np.ndarray, subset: np.ndarray, value: bool) -> np.ndarray:
    """Return flatnonzero(mask[subset] == value)."""
    indices, n_matches = np.empty(len(subset), np.intp), 0
    for i in range(len(subset)):
        indices[n_matches] = i
        n_matches += mask[subset[i]] == value
    return indices[:n_matches]


@_jit
def _take_rows(matrix: np.ndarray, indices: np.ndarray) -> np.ndarray:
    result = np.empty((len(indices), matrix.shape[1]))
    for i in range(len(indices)):
        source, target = matrix[indices[i]], result[i]
        for j in range(len(source)):
            target[j] = source[j]
    return result


@_jit
def _subtract_vector(target: np.ndarray, source: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] -= source[i]


@_jit
def _copy_triangle(matrix: np.ndarray, indices: np.ndarray, output: np.ndarray) -> None:
    for i in range(len(indices)):
        source, column_indices, target = matrix[indices[i]], indices[i:], output[i, i:]
        for j in range(len(column_indices)):
            target[j] = source[np.uintp(column_indices[j])]


@_jit
def _compute_gram(matrix: np.ndarray, sign: float, outer: bool) -> np.ndarray:
    size = len(matrix) if outer else matrix.shape[1]
    return _add_gram(np.zeros((size, size)), sign, matrix, outer)


@_jit
def _add_gram(target: np.ndarray, sign: float, matrix: np.ndarray, outer: bool) -> np.ndarray:
    """Add `sign` * (MM' if `outer` else M'M) to the upper triangle of `target`, for M = `matrix`."""
    if matrix.size:
        sizes = np.array([len(target), matrix.size // len(target), matrix.shape[1]], np.int32)
        n, k, stride = sizes.ctypes, sizes[1:].ctypes, sizes[2:].ctypes
        transpose = _TRANSPOSE.ctypes if outer else _NO_TRANSPOSE.ctypes
        scale = _ONE.ctypes if sign > 0 else _MINUS_ONE.ctypes
        _dsyrk(_LOWER.ctypes, transpose, n, k, scale, matrix.ctypes, stride, _ONE.ctypes, target.ctypes, n)
    return target


@_jit
def _invert_cholesky(matrix: np.ndarray) -> np.ndarray:
    """Overwrite the upper triangle of a positive definite `matrix` with its inverse Cholesky factor."""
    if matrix.size:
        arguments = np.array([len(matrix), 0], np.int32)
        n, status = arguments.ctypes, arguments[1:].ctypes
        _dpotrf(_LOWER.ctypes, n, matrix.ctypes, n, status)
        if arguments[1]:
            raise InputError("The twin SVM system is singular. Standardize `X` or increase `ridge`.")
        _dtrtri(_LOWER.ctypes, _NO_TRANSPOSE.ctypes, n, matrix.ctypes, n, status)
    return matrix
