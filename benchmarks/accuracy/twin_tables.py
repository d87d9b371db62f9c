"""The twin SVM on five UCI tables: the published protocol, and nested cross-validation.

Mir and Nasiri (JOSS 4(35):1252, Table 1) appear to give a grid's best five-fold score, which is optimistic.
"""

import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from benchmarks.labelled_tables import load_table
from benchmarks.measure import print_result
from fire.models.twin_svc import TwinSVC
from fire.search.space import twin_ranges
from fire.search.swarm_search_cv import SwarmSearchCV

PUBLISHED = {"pima": 78.91, "australian": 87.25, "sonar": 84.62, "heart-statlog": 85.56, "wdbc": 98.24}
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def main() -> None:
    for name, published in PUBLISHED.items():
        X, y = load_table(name)
        ranges = twin_ranges(X.shape[1])
        grid = SwarmSearchCV(
            TwinSVC(landmarks=None), ranges, optimizer="grid", budget=13**3, cv=FOLDS, verbose=False
        )
        best = 100 * grid.fit(scale(X), y).best_score_
        swarm = SwarmSearchCV(TwinSVC(), ranges, budget=100, cv=FOLDS, verbose=False)
        nested = 100 * cross_val_score(make_pipeline(StandardScaler(), swarm), X, y, cv=FOLDS)
        print_result(
            name,
            published=published,
            grid_best=best,
            difference=best - published,
            nested=nested.mean(),
            standard_error=nested.std(ddof=1) / np.sqrt(len(nested)),
        )


if __name__ == "__main__":
    main()
