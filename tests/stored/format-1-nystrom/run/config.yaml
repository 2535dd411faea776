format: 1
name: study
seed: 0
datasets:
- {name: data, path: ../data.csv}
preprocess: standardize
split: {test_fraction: null, train_size: null, folds: null, repeats: 1, stratify: false}
kernels:
- {type: rbf}
- {type: polynomial}
normalize: trace
constraints:
- {type: simplex}
baselines: []
model: {loss: null, C: null, lambda: 0.01, intercept: true, class_weight: null, multiclass: shared}
solver: {backend: auto, tol: 1.0e-06, memory: null, threads: null, time_limit: null, node_limit: 2000}
bounds:
  delta: 0.05
  include: [stability]
  calibration: 0
  simultaneous: false
  diagnostics: null
  target_range: null
approximation: {type: nystrom, rank: 8, epsilon: null, sampling: leverage}
cluster: {k: null, method: null, weights: null, starts: 10, iterations: 300, epsilon: 0.1, exact_cost: null}
refit: false
sweep: null
vary: {}
