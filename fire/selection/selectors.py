"""scikit-learn feature selectors based on the binary genetic algorithm."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fire.models.validation import check_choice, encode_labels
from fire.selection.discretization import FixedEdges, categorize_columns
from fire.selection.genetic import GeneticConfig, evolve_population
from fire.selection.reducts import PAPER_GA_CONFIG, find_core, find_reduct
from fire.selection.rough_sets import DecisionTable, extract_decision_rules
from fire.utils.errors import InputError

MAX_FEATURES = 1000
SCATTER_RIDGE = 1e-6  # relative to unit variance; keeps log det finite for duplicate and constant features


class GeneticSelector(SelectorMixin, BaseEstimator):
    """Base class of the supervised selectors, whose `fit` sets the boolean mask `support_`."""

    random_state: Any
    support_: np.ndarray

    def _create_config(self, **options: Any) -> GeneticConfig:
        names = ("population", "generations", "crossover", "mutation")
        return GeneticConfig(**{name: getattr(self, name) for name in names} | options)

    def _create_rng(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class SeparabilityCriterion:
    """Fitness of a feature subset: log det(total scatter) - log det(within-class scatter) - penalty.

    The first two terms are minus the log of Wilks' lambda, to which a redundant feature adds nothing. The
    penalty is that of the Bayesian information criterion, so a feature is selected only if it contributes
    more than noise would.

    Parameters
    ----------
    X : ndarray of shape (n_samples, n_features)
        Feature values.
    y : ndarray of shape (n_samples,)
        Class labels.
    """

    def __init__(self, X: np.ndarray, y: np.ndarray) -> None:
        _, labels, class_counts = np.unique(y, return_inverse=True, return_counts=True)
        (n_samples, n_features), n_classes = X.shape, len(class_counts)
        X = (X - X.mean(axis=0)) / np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
        class_sums = np.zeros((n_classes, n_features))
        np.add.at(class_sums, labels, X)
        residuals = X - (class_sums / class_counts[:, None])[labels]
        scatters = np.stack([X.T @ X, residuals.T @ residuals])
        self.scatters = scatters / n_samples + SCATTER_RIDGE * np.eye(n_features)
        # Each feature uses one degree of freedom; with none left, any feature separates the classes.
        residual_dof = n_samples - n_classes - np.arange(n_features)
        penalties = (n_classes - 1) * np.log(n_samples) / np.maximum(residual_dof, 1)
        self.penalties = np.cumsum(np.where(residual_dof > 1, penalties, penalties - np.log(SCATTER_RIDGE)))

    def __call__(self, mask: np.ndarray) -> float:
        """Return the fitness of the non-empty boolean `mask`, shape (n_features,)."""
        indices = mask.nonzero()[0]
        total_logdet, within_logdet = np.linalg.slogdet(self.scatters[:, indices[:, None], indices])[1]
        return float(total_logdet - within_logdet - self.penalties[len(indices) - 1])


class ChaoticGASelector(GeneticSelector):
    """Select the features that maximize `SeparabilityCriterion`, with a chaotic adaptive GA.

    Parameters
    ----------
    population, generations : int, default=30, 100
        Population size and number of generations.
    crossover, mutation : (float, float), default=(0.85, 0.6), (0.1, 0.05)
        Rates at or below the mean fitness and at the best fitness. Above 16 features, the mutation rate is
        multiplied by 16 / n_features.
    tent_peak : float, default=0.7
        Peak of the tent map that generates the initial population.
    overlap : bool, default=True
        Whether parents compete with their children for survival. The paper uses False.
    plain : bool, default=False
        Use the paper's baseline GA: uniform initialization, constant rates and no overlap.
    random_state : int, RandomState or None, default=0
        Seed of the GA.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,), bool
        Selected features.
    fitness_ : float
        Fitness of `support_`.
    n_evaluations_ : int
        Number of distinct subsets evaluated.
    history_ : DataFrame
        One row per generation.

    References
    ----------
    Cao, Wang and Yu, "Image recognition combining PCA and a chaotic adaptive genetic algorithm" (in
    Chinese; title translated), 2019. doi:10.11907/rjdk.181875
    """

    def __init__(
        self,
        *,
        population: int = 30,
        generations: int = 100,
        crossover: tuple[float, float] = (0.85, 0.6),
        mutation: tuple[float, float] = (0.1, 0.05),
        tent_peak: float = 0.7,
        overlap: bool = True,
        plain: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.population = population
        self.generations = generations
        self.crossover = crossover
        self.mutation = mutation
        self.tent_peak = tent_peak
        self.overlap = overlap
        self.plain = plain
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Select features of numeric `X` (n_samples, n_features) for labels `y` (n_samples,)."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        labels = encode_labels(y)[1]
        if X.shape[1] > MAX_FEATURES:
            raise InputError(f"`X` must have at most {MAX_FEATURES} features, got {X.shape[1]}; use PCA.")
        options: dict[str, Any] = {"tent_peak": self.tent_peak, "overlap": self.overlap}
        if self.plain:
            options = {"crossover": (self.crossover[0],) * 2, "mutation": (self.mutation[0],) * 2}
        config = self._create_config(**options)
        result = evolve_population(SeparabilityCriterion(X, labels), X.shape[1], config, self._create_rng())
        self.support_, self.fitness_, self.history_ = result
        self.n_evaluations_ = int(self.history_["evaluations"].iloc[-1])
        return self


class RoughSetSelector(GeneticSelector):
    """Select a rough-set reduct: a minimal feature subset with the dependency of all features.

    The method is from Hu, Wang, Huang and Ma. Continuous features are binned for the search only;
    `transform` returns the selected features unchanged. Strings, category codes and missing values are
    treated as categories.

    Parameters
    ----------
    bins : int, default=4
        Maximum number of bins per continuous feature.
    cuts : mapping, optional
        Fixed bin edges, by column name for a DataFrame and by column index for an array.
    search : {"genetic", "greedy", "exact"}, default="genetic"
        Reduct search method.
    fitness : {"dependency", "paper"}, default="dependency"
        "dependency" ranks subsets by dependency, then size. "paper" maximizes their weighted sum, and
        selects the fittest subset even if it is not a reduct.
    beta : float, default=0.7
        Weight of the dependency for `fitness="paper"`.
    population, generations, crossover, mutation, prune_distance
        See `fire.selection.genetic.GeneticConfig`.
    random_state : int, RandomState or None, default=0
        Seed of the GA.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,), bool
        Selected features. All features are selected if the reduct is empty.
    reduct_, core_ : list of int
        Feature indices of the reduct and of the core.
    dependency_ : float
        Dependency of the reduct, which equals that of all features.
    cuts_ : dict
        Bin edges of each binned feature, keyed like `cuts`.
    history_ : DataFrame
        One row per generation.
    """

    def __init__(
        self,
        *,
        bins: int = 4,
        cuts: FixedEdges | None = None,
        search: str = "genetic",
        fitness: str = "dependency",
        beta: float = 0.7,
        population: int = PAPER_GA_CONFIG.population,
        generations: int = PAPER_GA_CONFIG.generations,
        crossover: tuple[float, float] = PAPER_GA_CONFIG.crossover,
        mutation: tuple[float, float] = PAPER_GA_CONFIG.mutation,
        prune_distance: float = PAPER_GA_CONFIG.prune_distance,
        random_state: Any = 0,
    ) -> None:
        self.bins = bins
        self.cuts = cuts
        self.search = search
        self.fitness = fitness
        self.beta = beta
        self.population = population
        self.generations = generations
        self.crossover = crossover
        self.mutation = mutation
        self.prune_distance = prune_distance
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Find a reduct of `X` (n_samples, n_features) for labels `y` (n_samples,)."""
        check_choice("fitness", self.fitness, ("dependency", "paper"))
        config = self._create_config(prune_distance=self.prune_distance)
        X_checked, y = validate_data(self, X, y, dtype=None, ensure_all_finite=False)
        encode_labels(y)  # raises unless `y` has at least two classes
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X_checked, copy=False)
        categories, self.cuts_ = categorize_columns(frame.infer_objects(), y, self.bins, self.cuts)
        table, beta = DecisionTable(categories, y), self.beta if self.fitness == "paper" else None
        result = find_reduct(table, self.search, self._create_rng(), config=config, beta=beta)
        self.reduct_, fittest, self.history_ = result
        self.core_, self.dependency_ = find_core(table, self.reduct_), table.compute_dependency(self.reduct_)
        self.support_ = np.isin(table.attributes, fittest if self.reduct_ else table.attributes)
        self._categories, self._labels = categories.loc[:, self.support_], y
        return self

    @property
    def rules_(self) -> pd.DataFrame:
        """If-then rules over the selected features, computed on access because there can be millions."""
        conditions = self._categories.set_axis(self.get_feature_names_out(), axis=1)
        return extract_decision_rules(conditions, self._labels)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
