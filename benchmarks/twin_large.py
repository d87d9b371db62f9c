"""One twin SVM fit on 100,000 generated rows by 20 columns, against `SVC`, which takes minutes."""

import resource
import time

from sklearn.datasets import make_classification
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.measure import print_result
from fire.models.twin_svc import TwinSVC

TRAIN_SIZE, TEST_SIZE = 100_000, 10_000


def main() -> None:
    X, y = make_classification(TRAIN_SIZE + TEST_SIZE, 20, n_informative=10, random_state=1)
    X = scale(X)
    TwinSVC(landmarks=10).fit(X[:100], y[:100])  # loads the compiled solver
    seconds = []
    with threadpool_limits(1):
        for model in (TwinSVC(), SVC()):
            start = time.process_time()
            model.fit(X[:TRAIN_SIZE], y[:TRAIN_SIZE])
            seconds.append(time.process_time() - start)
            print_result(
                f"{type(model).__name__}, {TRAIN_SIZE:,} rows",
                cpu_seconds=seconds[-1],
                accuracy=model.score(X[TRAIN_SIZE:], y[TRAIN_SIZE:]),
                cumulative_peak_mb=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
            )
    print_result("TwinSVC against SVC", speedup=seconds[1] / seconds[0])


if __name__ == "__main__":
    main()
