# Does learning the kernel weights beat their plain average? Ten real data sets, with C tuned for every method.
datasets:
  - iris
  - wine
  # Larger sets are sampled: 150 training rows and about 75 test rows. Digits are told apart as even or odd.
  - {name: heart, split: {train_size: 150, test_fraction: 0.277, repeats: 5}}
  - {name: ionosphere, split: {train_size: 150, test_fraction: 0.213, repeats: 5}}
  - {name: breast-wisconsin, split: {train_size: 150, test_fraction: 0.109, repeats: 5}}
  - {name: breast_cancer, split: {train_size: 150, test_fraction: 0.131, repeats: 5}}
  - {name: digits, positive: [0, 2, 4, 6, 8], split: {train_size: 150, test_fraction: 0.0417, repeats: 5}}
  - name: mfeat
    positive: [0, 2, 4, 6, 8]
    split: {train_size: 150, test_fraction: 0.0375, repeats: 5}
    kernels: [{type: rbf, features: each_view}, {type: linear, features: each_view}]
  - {name: diabetes, task: regression, split: {train_size: 150, test_fraction: 0.169, repeats: 5}}
  - {name: abalone, task: regression, split: {train_size: 150, test_fraction: 0.0179, repeats: 5}}
split: {test_fraction: 0.3, repeats: 5}
kernels:
  - {type: rbf, multiplier: [0.0625, 0.25, 1, 4, 16]}
  - {type: laplacian}
  - {type: linear}
  - {type: polynomial, degree: 2}
normalize: trace
constraints: [uniform, simplex, {type: lp, p: 2}, alignment]
baselines:
  - {type: best_single_cv, name: best_single_cv, costs: [0.1, 1, 10, 100], folds: 3}
  - {type: rbf_svm, name: rbf_svm, costs: [0.1, 1, 10, 100], folds: 3}
  - {type: knn, name: knn, folds: 3}
model: {C: {cv: [0.1, 1, 10, 100], folds: 3}}
bounds: {include: []}
