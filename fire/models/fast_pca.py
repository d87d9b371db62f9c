"""Principal component analysis on the smaller of the Gram and covariance matrices."""

from typing import NamedTuple

import numpy as np

BLOCK_ROWS = 2048  # samples centered per block, which avoids a full copy of X


class PrincipalComponents(NamedTuple):
    """Result of `fast_pca`.

    Attributes
    ----------
    mean : ndarray of shape (n_features,)
        Feature means.
    axes : ndarray of shape (n_features, n_components)
        Orthonormal components; the entry of largest magnitude in each is positive.
    variance_ratios : ndarray of shape (rank,)
        Explained variance ratios in descending order, including those of discarded components.
    """

    mean: np.ndarray
    axes: np.ndarray
    variance_ratios: np.ndarray

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Project `X` (n_samples, n_features) onto the components, shape (n_samples, n_components)."""
        return X @ self.axes.astype(X.dtype) - self.mean @ self.axes


def fast_pca(X: np.ndarray, variance: float = 1.0, max_components: int | None = None) -> PrincipalComponents:
    """Compute the fewest principal components that explain a fraction `variance` of the variance.

    If n_samples < n_features, the Gram matrix is decomposed, as by Wu, Fan, Li and Zhang; otherwise the
    covariance matrix. Time is therefore linear in the larger dimension.

    Parameters
    ----------
    X : ndarray of shape (n_samples, n_features)
        Input samples.
    variance : float, default=1.0
        Minimum cumulative explained variance ratio.
    max_components : int, optional
        Upper bound on the number of components.

    Returns
    -------
    PrincipalComponents
        At least one component.

    Examples
    --------
    >>> fast_pca(np.array([[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]])).axes.round(3).tolist()
    [[0.6], [0.8]]
    """
    n_samples, n_features = X.shape
    mean = X.mean(axis=0, dtype=float)
    if n_samples < n_features:
        X_centered = X - mean
        products = X_centered @ X_centered.T
    else:
        products = np.zeros((n_features, n_features))
        for start in range(0, n_samples, BLOCK_ROWS):
            block = X[start : start + BLOCK_ROWS] - mean
            products += block.T @ block
    eigenvalues, eigenvectors = (array[..., ::-1] for array in np.linalg.eigh(products))
    eigenvalues = eigenvalues[eigenvalues > eigenvalues[0] * max(X.shape) * np.finfo(float).eps]
    if not (rank := len(eigenvalues)):
        return PrincipalComponents(mean, np.eye(n_features, 1), np.ones(1))
    ratios = eigenvalues / eigenvalues.sum()
    n_components = min(int(np.searchsorted(ratios.cumsum(), variance)) + 1, rank, max_components or rank)
    axes = eigenvectors[:, :n_components]
    if n_samples < n_features:
        axes = X_centered.T @ (axes / np.sqrt(eigenvalues[:n_components]))
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(n_components)])
    return PrincipalComponents(mean, axes * signs, ratios)
