format: 1
name: study
seed: 0
datasets:
- name: cases
  path: ../data.csv
  label: status
  drop: [side]
- name: sides
  path: ../data.csv
  label: side
  drop: [status]
  split: {folds: 2}
preprocess: standardize
split: {test_fraction: null, train_size: null, folds: null, repeats: 1, stratify: false, redraw: null, test_size: null, file: null}
kernels:
- {type: linear}
normalize: trace
constraints:
- {type: uniform}
baselines: []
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
