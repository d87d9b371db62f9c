"""How often the two genetic searches find the true optimum. Needs FLAMELAB_DATA/tables."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.optimize import LinearConstraint, milp
from sklearn.datasets import load_digits, make_classification
from sklearn.decomposition import PCA

from benchmarks.measure import get_data_directory, print_result
from fire.selection.discretization import categorize_columns
from fire.selection.selectors import ChaoticGASelector, RoughSetSelector, SeparabilityCriterion
from fire.tabular.examples import read_examples

SEEDS = range(10)
FEATURE_COUNT = 16
EXPECTED_SIZES = {  # the sizes of the smallest reduct and of the core
    "soybean-small": (2, 0),
    "mushroom": (4, 0),
    "zoo": (5, 2),
    "lymphography": (6, 0),
    "m-of-n": (6, 6),
    "tic-tac-toe": (8, 0),
    "breast-cancer": (8, 8),
    "vote": (9, 7),
}


def read_real_table(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    return read_examples(get_data_directory() / "tables" / f"{name}.csv", "label")


def compute_pandas_dependency(table: pd.DataFrame, labels: np.ndarray, columns: list[str]) -> float:
    blocks = table.assign(decision=labels).groupby(columns, dropna=False)["decision"]
    return float((blocks.transform("nunique") == 1).mean())


def is_reduct(table: pd.DataFrame, labels: np.ndarray, columns: list[str]) -> bool:
    """Check with pandas that `columns` preserve the dependency, and that none of them is redundant."""
    full_dependency = compute_pandas_dependency(table, labels, list(table))
    return compute_pandas_dependency(table, labels, columns) == full_dependency and all(
        compute_pandas_dependency(table, labels, list(subset)) < full_dependency
        for subset in combinations(columns, len(columns) - 1)
    )


def compute_minimum_size(table: pd.DataFrame, labels: np.ndarray) -> int:
    """Solve for the minimum reduct size as an integer program, adding violated row pairs iteratively."""
    codes = table.apply(lambda column: pd.factorize(column)[0]).to_numpy()
    first, second = np.triu_indices(len(codes), 1)
    is_consistent = table.assign(y=labels).groupby(list(table))["y"].transform("nunique").to_numpy() == 1
    must_discern = (is_consistent[first] != is_consistent[second]) | (
        is_consistent[first] & (labels[first] != labels[second])
    )
    pairs = codes[first[must_discern]] != codes[second[must_discern]]
    pairs = pairs[pairs.sum(axis=1).argsort()]
    constraints, ones = pairs[:100], np.ones(table.shape[1])
    while True:
        is_selected = (
            milp(ones, constraints=LinearConstraint(constraints, lb=1), integrality=ones, bounds=(0, 1)).x
            > 0.5
        )
        if not len(violated := pairs[~pairs[:, is_selected].any(axis=1)]):
            return int(is_selected.sum())
        constraints = np.vstack([constraints, violated[:100]])


def evaluate_reducts() -> None:
    for name in (*EXPECTED_SIZES, "heart-statlog", "australian", "ionosphere", "wdbc"):
        table, labels = read_real_table(name)
        table = categorize_columns(table, labels, 4)[0]
        size, core = EXPECTED_SIZES.get(name) or (compute_minimum_size(table, labels), None)
        selectors = [RoughSetSelector(random_state=seed).fit(table, labels) for seed in SEEDS]
        print_result(
            f"reduct of {name}",
            minimum_size=size,
            seeds_at_minimum=sum(len(selector.reduct_) == size for selector in selectors),
            all_are_reducts=all(
                is_reduct(table, labels, list(selector.get_feature_names_out())) for selector in selectors
            ),
            core_matches=core if core is None else all(len(selector.core_) == core for selector in selectors),
            greedy=len(RoughSetSelector(search="greedy").fit(table, labels).reduct_),
        )


def generate_tables() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for name in ("wdbc", "sonar", "ionosphere", "zoo", "vote", "lymphography"):
        table, labels = read_real_table(name)
        values = table.apply(
            lambda column: column if column.dtype.kind in "if" else pd.factorize(column)[0]
        ).to_numpy(float)
        yield f"{name}, first 16", values[:, :FEATURE_COUNT], labels
        if values.shape[1] >= 30:
            yield f"{name}, last 16", values[:, -FEATURE_COUNT:], labels
    values, labels = load_digits(return_X_y=True)
    yield "digits, 16 components", PCA(FEATURE_COUNT).fit_transform(values), labels
    for seed, (class_count, informative, redundant) in enumerate(
        [(2, 4, 0), (2, 6, 6), (3, 8, 4), (5, 5, 8)], 100
    ):
        values, labels = make_classification(
            300,
            FEATURE_COUNT,
            n_informative=informative,
            n_redundant=redundant,
            n_classes=class_count,
            random_state=seed,
        )
        values += np.random.default_rng(seed).normal(0, 0.3, values.shape)
        yield f"generated, {informative} informative and {redundant} redundant", values, labels


def compute_optimal_fitness(values: np.ndarray, labels: np.ndarray) -> float:
    subsets = (np.arange(1, 2**FEATURE_COUNT)[:, None] >> np.arange(FEATURE_COUNT) & 1).astype(bool)
    return max(map(SeparabilityCriterion(values, labels), subsets))


def evaluate_chaotic_ga() -> None:
    for name, values, labels in generate_tables():
        optimum = compute_optimal_fitness(values, labels) - 1e-9
        selectors, paper, plain = (
            [ChaoticGASelector(**options, random_state=seed).fit(values, labels) for seed in SEEDS]
            for options in ({}, {"overlap": False}, {"plain": True})
        )
        print_result(
            f"chaotic GA on {name}",
            seeds_at_optimum=sum(selector.fitness_ >= optimum for selector in selectors),
            max_evaluated=f"{max(selector.n_evaluations_ for selector in selectors) / 2**FEATURE_COUNT:.1%}",
            selected_count=selectors[0].support_.sum(),
            without_overlap=sum(selector.fitness_ >= optimum for selector in paper),
            plain_ga=sum(selector.fitness_ >= optimum for selector in plain),
        )


def main() -> None:
    evaluate_reducts()
    evaluate_chaotic_ga()


if __name__ == "__main__":
    main()
