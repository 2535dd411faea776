# Weston et al. (2001): keep two features by descent on R²/ρ², against an SVM on all of them.
# The first 6 of 202 features matter in the linear problem, and the first 2 of 52 in the other.
datasets:
  - synthetic: weston_linear
    n: 1000
    kernels: [{type: linear}]
    constraints: [{type: sum, name: plain_svm}, {type: radius_margin, name: keep_2, kernel: linear, keep: 2}]
  - synthetic: weston_nonlinear
    n: 1000
    kernels: [{type: polynomial, degree: 2}]
    constraints: [{type: sum, name: plain_svm}, {type: radius_margin, name: keep_2, kernel: polynomial, keep: 2}]
split: {train_size: 10, test_fraction: 0.5, repeats: 20, stratify: true}
vary: {split.train_size: [10, 20, 30, 40, 50, 75, 100]}
normalize: trace
model: {loss: squared_hinge, C: 1000}
bounds: {include: [holdout]}
