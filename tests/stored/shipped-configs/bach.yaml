# Bach (2008): one full kernel (L2), a kernel for each feature (MKL) and hierarchical kernel learning (HKL).
# All sets but abalone are read from the folder $MKLRUN_DATA. docs/nonlinear.md has the published figures.
# Searches that stop at `max_kernels` are reported as not converged, so this study exits with status 1.
datasets:
  - {name: boston, split: {test_fraction: 0.5, repeats: 3}}
  - {name: abalone, task: regression}
  - bank-32nh
  - pumadyn-32nm
split: {train_size: 2080, repeats: 2}
kernels: [{type: rbf, features: each}]
normalize: trace
constraints:
  - {type: simplex, name: MKL}
  - {type: hierarchical, name: HKL_pol4, degree: 4, gamma: 1, max_kernels: 50}
  - {type: hierarchical, name: HKL_rbf, grid: gaussian, degree: 4, gamma: 0.1, beta: 1.1, max_kernels: 50}
  - {type: hierarchical, name: HKL_pol4_default_gamma, degree: 4, max_kernels: 50}
baselines: [{type: rbf_svm, name: L2, multipliers: [0.0625, 0.25, 1], costs: [1, 10, 100], folds: 2}]
model: {C: {cv: [0.01, 0.1, 1], folds: 2}}
bounds: {include: [holdout]}
