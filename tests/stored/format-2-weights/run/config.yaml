format: 1
name: study
seed: 0
datasets:
- {path: ../data.csv, weights: w}
preprocess: standardize
split: {test_fraction: 0.4, train_size: null, folds: null, repeats: 1, stratify: false, redraw: null, test_size: null, file: null}
kernels:
- {type: rbf}
normalize: trace
constraints:
- {type: uniform}
baselines:
- {type: best_single_cv}
model: {loss: null, C: null, lambda: null, epsilon: 0.1, probability: false, intercept: true, class_weight: null, multiclass: shared}
metric: error
compare: {reference: null, equivalence: null}
permutations: {count: 0, within: null}
predictions: null
solver: {backend: auto, tol: 1.0e-06, memory: null, threads: null, time_limit: null, node_limit: 2000}
bounds:
  delta: 0.05
  include: [holdout]
  calibration: 0
  simultaneous: false
  diagnostics: null
  target_range: null
approximation: null
cluster: {k: null, method: null, weights: null, starts: 10, iterations: 300, epsilon: 0.1, exact_cost: null}
refit: false
sweep: null
vary: {}
