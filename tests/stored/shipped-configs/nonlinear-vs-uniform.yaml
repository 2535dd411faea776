# learning-vs-uniform with the non-linear methods: the same data, kernels and grid for C, and its first two splits.
# `mklrun report results/learning-vs-uniform results/nonlinear-vs-uniform` shows both as one study.
datasets:
  - iris
  - wine
  # Larger sets are sampled: 150 training rows and about 75 test rows. Digits are told apart as even or odd.
  - {name: heart, split: {train_size: 150, test_fraction: 0.277, repeats: 2}}
  - {name: ionosphere, split: {train_size: 150, test_fraction: 0.213, repeats: 2}}
  - {name: breast-wisconsin, split: {train_size: 150, test_fraction: 0.109, repeats: 2}}
  - {name: breast_cancer, split: {train_size: 150, test_fraction: 0.131, repeats: 2}}
  - {name: digits, positive: [0, 2, 4, 6, 8], split: {train_size: 150, test_fraction: 0.0417, repeats: 2}}
  - name: mfeat
    positive: [0, 2, 4, 6, 8]
    split: {train_size: 150, test_fraction: 0.0375, repeats: 2}
    kernels: [{type: rbf, features: each_view}, {type: linear, features: each_view}]
  - name: diabetes
    task: regression
    split: {train_size: 150, test_fraction: 0.169, repeats: 2}
    constraints: &without_radius_margin  # regression has no margin
      [uniform, span, product, polynomial, continuous, {type: hierarchical, max_kernels: 60}, hyperkernel]
  - name: abalone
    task: regression
    split: {train_size: 150, test_fraction: 0.0179, repeats: 2}
    constraints: *without_radius_margin
split: {test_fraction: 0.3, repeats: 2}
kernels:
  - {type: rbf, multiplier: [0.0625, 0.25, 1, 4, 16]}
  - {type: laplacian}
  - {type: linear}
  - {type: polynomial, degree: 2}
normalize: trace
constraints:
  - uniform
  - radius_margin
  - span
  - product
  - polynomial
  - continuous
  - {type: hierarchical, max_kernels: 60}
  - hyperkernel
model: {C: {cv: [0.1, 1, 10, 100], folds: 3}}
bounds: {include: []}
