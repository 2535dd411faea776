# Do the methods that learn more than a weighted sum beat the plain average of eight kernels?
# Sets that are not bundled are read from the folder $MKLRUN_DATA.
datasets:
  - heart
  - ionosphere
  - breast_cancer
  - {name: breast-wisconsin, split: &capped {train_size: 400, test_fraction: 0.25, repeats: 10}}
  - {name: pima, split: *capped}
  - {name: australian, split: *capped}
  - {name: thyroid, classes: [abnormal, normal]}
  - glass
  - name: diabetes
    <<: &regression  # it has no margin, and so no radius_margin
      task: regression
      metric: r2
      constraints:
        - uniform
        - span
        - product
        - polynomial
        - continuous
        - &hierarchical {type: hierarchical, name: hierarchical, max_kernels: 60, search: greedy}
        - hyperkernel
  - {name: abalone, split: {train_size: 400, test_fraction: 0.06, repeats: 10}, <<: *regression}
split: {test_fraction: 0.25, repeats: 10}
kernels:
  - {type: rbf, multiplier: [0.0625, 0.25, 1, 4, 16]}
  - {type: laplacian}
  - {type: linear}
  - {type: polynomial, degree: 2}
normalize: trace
constraints: [uniform, radius_margin, span, product, polynomial, continuous, *hierarchical, hyperkernel]
model: {C: {cv: [0.01, 0.1, 1, 10], folds: 3}}
compare: {reference: uniform, equivalence: 0.01}
bounds: {include: []}
predictions: false
