# Learning curves: training and test error against the number of training rows.
datasets:
  - {name: digits, positive: [0, 2, 4, 6, 8]}  # even against odd
split: {train_size: 25, test_fraction: 0.2, repeats: 10}
vary: {split.train_size: [25, 50, 100, 200, 400, 800]}
kernels:
  - {type: rbf, multiplier: [0.25, 1, 4]}
  - {type: linear}
normalize: trace
constraints: [uniform, simplex]
baselines: [knn]
model: {C: {cv: [0.1, 1, 10, 100], folds: 3}}
bounds: {include: []}
