"""Box-constrained QP: minimize a'Qa / 2 - sum(a) over 0 <= a <= upper.

Q is positive semidefinite and ill-conditioned. Coordinate descent sweeps identify the free variables, and
Newton steps move them to their optimum. The Cholesky factor of the free block is updated when a variable
enters or leaves the free set, and is never recomputed.

`matrix` is Q or, if `factored`, a Z with Q = ZZ'. In both cases the solver maintains `state` = matrix' a.
"""

from functools import cache, partial
from typing import Any

import numpy as np
from numba import cfunc, njit

from fire.utils.runtime import compile_cached

TOLERANCE = 1e-8  # on the projected gradient, relative to a margin of 1
MAX_ITERATIONS = 2000
INITIAL_SWEEPS = 4  # avoid factorizing variables that would immediately return to a bound
DAMPING = 1e-10  # makes a singular free block factorizable without changing the optimum

_jit = partial(compile_cached, njit, nogil=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")


def solve_qp(matrix: np.ndarray, upper: float, alpha: np.ndarray, *, factored: bool) -> bool:
    """Solve the box-constrained QP in place, starting from `alpha`.

    Parameters
    ----------
    matrix : ndarray of shape (n, n) or (n, rank)
        Q, or Z with Q = ZZ' if `factored`.
    upper : float
        Upper bound of every variable.
    alpha : ndarray of shape (n,)
        Feasible initial point; overwritten with the solution.
    factored : bool
        Whether `matrix` is Z.

    Returns
    -------
    bool
        Whether the KKT conditions hold to `TOLERANCE`.

    Examples
    --------
    >>> alpha = np.zeros(2)
    >>> solve_qp(np.diag([4.0, 0.5]), 1.0, alpha, factored=False), alpha
    (True, array([0.25, 1.  ]))
    """
    return _run_solver(np.ascontiguousarray(matrix), factored, float(upper), alpha, MAX_ITERATIONS)


@cache
def get_solver_callback() -> Any:
    """Return the unfactored solver as a C callback, so that numba callers cache no stale copy of it."""
    return compile_cached(
        partial(cfunc, "boolean(float64[:, ::1], float64, float64[::1], intp)"), _solve_unfactored
    )


def _solve_unfactored(matrix: np.ndarray, upper: float, alpha: np.ndarray, max_iter: int) -> bool:
    return _run_solver(matrix, bool(np.False_), upper, alpha, max_iter)  # a literal would compile twice


@_jit
def _run_solver(matrix: np.ndarray, factored: bool, upper: float, alpha: np.ndarray, max_iter: int) -> bool:
    capacity = min(len(matrix), 2 * matrix.shape[1] + 8)  # an optimum has at most rank(Q) free variables
    factor, workspace = np.empty((capacity, capacity)), np.empty((3, capacity))
    free_indices, is_free = np.empty(capacity, np.intp), np.zeros(len(matrix), np.bool_)
    diagonal, state = np.empty(len(matrix)), np.zeros(matrix.shape[1])
    for i in range(len(matrix)):
        diagonal[i] = _multiply_row(matrix, factored, i, matrix[i])
        if alpha[i]:
            _add_scaled(state, alpha[i], matrix[i])
    problem, free_set = (matrix, factored, upper, alpha, state), (factor, free_indices, is_free)
    for _ in range(INITIAL_SWEEPS):
        _sweep_coordinates(problem, diagonal)
    n_free = int(np.intp(0))  # a literal 0 would make numba compile each callee twice
    for _ in range(max_iter):
        for j in range(n_free - 1, -1, -1):
            if not 0 < alpha[free_indices[j]] < upper:
                n_free = _remove_variable(free_set, n_free, j, workspace[0], workspace[1])
        for i in range(len(alpha)):
            if n_free < len(free_indices) and not is_free[i] and 0 < alpha[i] < upper:
                column = workspace[0]
                for j in range(n_free):
                    column[j] = _multiply_row(matrix, factored, free_indices[j], matrix[i])
                _solve_triangular(factor, n_free, column)
                pivot = diagonal[i] * (1 + DAMPING) - _compute_dot(column[:n_free], column)
                if pivot > diagonal[i] * DAMPING / 2:
                    for j in range(n_free):
                        factor[j, n_free] = column[j]
                    factor[n_free, n_free] = np.sqrt(pivot)
                    free_indices[n_free], is_free[i] = i, True
                    n_free += 1
        n_free = _apply_newton_steps(problem, free_set, n_free, workspace)
        if not _sweep_coordinates(problem, diagonal):
            return True
    return False


@_jit
def _sweep_coordinates(problem: tuple, diagonal: np.ndarray) -> bool:
    """Minimize along each variable that violates the KKT conditions, and return whether any did."""
    matrix, factored, upper, alpha, state = problem
    has_violation = False
    for i in range(len(alpha)):
        descent = 1 - _multiply_row(matrix, factored, i, state)
        if (descent > TOLERANCE and alpha[i] < upper) or (descent < -TOLERANCE and alpha[i] > 0):
            new_value = min(max(alpha[i] + descent / max(diagonal[i], 1e-300), 0.0), upper)
            _add_scaled(state, new_value - alpha[i], matrix[i])
            alpha[i] = new_value
            has_violation = True
    return has_violation


@_jit
def _apply_newton_steps(problem: tuple, free_set: tuple, n_free: int, workspace: np.ndarray) -> int:
    """Optimize the free variables, remove those that reach a bound, and return the new `n_free`."""
    matrix, factored, upper, alpha, state = problem
    factor, free_indices, _ = free_set
    descent, step, values = workspace[0], workspace[1], workspace[2]
    for j in range(n_free):
        descent[j] = 1 - _multiply_row(matrix, factored, free_indices[j], state)
        values[j] = alpha[free_indices[j]]
    _solve_triangular(factor, n_free, descent)
    while True:
        step_size, blocking_index = 1.0, -1
        for j in range(n_free - 1, -1, -1):
            step[j] = (descent[j] - _compute_dot(factor[j, j + 1 : n_free], step[j + 1 :])) / factor[j, j]
            slack = upper - values[j] if step[j] > 0 else values[j]
            if slack < step_size * abs(step[j]):
                step_size, blocking_index = slack / abs(step[j]), j
        for j in range(n_free):
            values[j] = min(max(values[j] + step_size * step[j], 0.0), upper)
            descent[j] *= 1 - step_size
        if blocking_index < 0:
            break
        i, bound = free_indices[blocking_index], upper if step[blocking_index] > 0 else 0.0
        _add_scaled(state, bound - alpha[i], matrix[i])
        alpha[i] = bound
        for j in range(blocking_index, n_free - 1):
            values[j] = values[j + 1]
        n_free = _remove_variable(free_set, n_free, blocking_index, descent, step)
    for j in range(n_free):
        _add_scaled(state, values[j] - alpha[free_indices[j]], matrix[free_indices[j]])
        alpha[free_indices[j]] = values[j]
    return n_free


@_jit
def _remove_variable(free_set: tuple, n_free: int, index: int, rhs: np.ndarray, buffer: np.ndarray) -> int:
    """Delete variable `index` from the upper factor R by Givens rotations, preserving `rhs` = inv(R') b."""
    factor, free_indices, is_free = free_set
    is_free[free_indices[index]] = False
    for row in range(index):
        tail = factor[row, index:n_free]
        for j in range(len(tail) - 1):
            tail[j] = tail[j + 1]
    for j in range(index, n_free):
        buffer[j] = factor[index, j]
    carry = rhs[index]
    for row in range(index + 1, n_free):
        radius = np.sqrt(factor[row, row] ** 2 + buffer[row] ** 2)
        cos, sin = factor[row, row] / radius, buffer[row] / radius
        source, target, tail = factor[row, row:n_free], factor[row - 1, row - 1 :], buffer[row:]
        for j in range(len(source)):
            target[j], tail[j] = cos * source[j] + sin * tail[j], cos * tail[j] - sin * source[j]
        rhs[row - 1], carry = cos * rhs[row] + sin * carry, cos * carry - sin * rhs[row]
        free_indices[row - 1] = free_indices[row]
    return n_free - 1


@_jit
def _solve_triangular(factor: np.ndarray, size: int, vector: np.ndarray) -> None:
    """Overwrite `vector` with inv(R') `vector` by forward substitution."""
    for start in range(0, size, 4):
        end = min(start + 4, size)
        for j in range(start, end):
            for i in range(start, j):
                vector[j] -= factor[i, j] * vector[i]
            vector[j] /= factor[j, j]
        if end < size:  # unrolled by 4 rows: loads and stores of `vector` dominate the cost
            x0, x1, x2, x3 = vector[start], vector[start + 1], vector[start + 2], vector[start + 3]
            tail, row0, row1 = vector[end:size], factor[start, end:], factor[start + 1, end:]
            row2, row3 = factor[start + 2, end:], factor[start + 3, end:]
            for j in range(len(tail)):
                tail[j] -= x0 * row0[j] + x1 * row1[j] + x2 * row2[j] + x3 * row3[j]


@_jit
def _multiply_row(matrix: np.ndarray, factored: bool, index: int, state: np.ndarray) -> float:
    """Return (Qx)[`index`] for `state` = matrix' x."""
    return _compute_dot(matrix[index], state) if factored else state[index]


@_jit
def _compute_dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@_jit
def _add_scaled(target: np.ndarray, scale: float, source: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] += scale * source[i]
