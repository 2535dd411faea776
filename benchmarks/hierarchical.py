"""Time and peak memory of `hierarchical` with 32 features and degree 4: a grid of 5^32 kernels.

python benchmarks/hierarchical.py [ROWS [GAMMA]]
"""

import resource
import sys
import time

import numpy as np

from mklrun import MKLRegressor

FEATURES, DEGREE, MEMORY = 32, 4, 4e9


def main(n: int, gamma: float | None) -> int:
    rng = np.random.default_rng(0)
    X = rng.uniform(-np.sqrt(3), np.sqrt(3), size=(2 * n, FEATURES))
    y = X[:, 0] + X[:, 0] * X[:, 1] + X[:, 2] ** 2 + X[:, 0] * X[:, 1] * X[:, 3] + 0.3 * rng.normal(size=2 * n)
    method = {"type": "hierarchical", "degree": DEGREE, "gamma": gamma}
    model = MKLRegressor(constraint=method, normalize="trace", memory=int(MEMORY), threads=1)
    began = time.process_time()
    model.fit(X[:n], y[:n])
    seconds = time.process_time() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{n} rows: {seconds:.0f} s of CPU, peak {peak / 1e9:.2f} GB, {model.status_}, gap {model.gap_:.1e}")
    print(f"{np.count_nonzero(model.weights_)} of {len(model.weights_)} kernels searched have weight")
    print(f"test R² {model.score(X[n:], y[n:]):.3f}, where the noise allows {1 - 0.09 / y.var():.3f}")
    return int(peak > MEMORY)


if __name__ == "__main__":
    rows, gamma = [*sys.argv[1:], None, None][:2]
    sys.exit(main(int(rows or 4096), float(gamma) if gamma else None))
