format: 1
name: study
seed: 0
datasets:
- {path: ../data.csv}
preprocess: standardize
split: {test_fraction: null, train_size: null, folds: null, repeats: 1, stratify: true, redraw: null, test_size: null, file: null}
kernels:
- {type: rbf, gamma: median}
- type: laplacian
  gamma:
    cv: [0.1, 1.0]
    folds: 5
- {type: matern}
- {type: polynomial, degree: 3}
- {type: conditioned}
normalize: trace
constraints:
- type: lp
  p:
    cv: [2.0, 4.0]
- {type: elastic_net}
- {type: easymkl}
- type: pick_to_learn
  constraint: {type: lp, p: 2.0}
baselines:
- {type: knn}
model:
  loss: null
  C:
    cv: [0.1, 1.0]
    folds: 5
  lambda: null
  epsilon: 0.1
  probability: true
  intercept: true
  class_weight: null
  multiclass: shared
metric: roc_auc
compare: {reference: null, equivalence: null}
permutations: {count: 0, within: null}
predictions: null
solver: {backend: auto, tol: 1.0e-06, memory: null, threads: null, time_limit: null, node_limit: 2000}
bounds:
  delta: 0.05
  include: [holdout, pac_bayes]
  calibration: 0
  simultaneous: false
  diagnostics: null
  target_range: null
approximation: null
cluster: {k: null, method: null, weights: null, starts: 10, iterations: 300, epsilon: 0.1, exact_cost: null}
refit: false
sweep: null
vary: {}
