# Bach (2008): one full kernel (L2), a kernel for each feature (MKL) and hierarchical kernel learning (HKL).
# All sets but abalone are read from the folder $MKLRUN_DATA. results/published/bach has the published figures.
normalize: trace
constraints:
  - &mkl {type: simplex, name: MKL}
  - &pol4
    type: hierarchical
    name: HKL_pol4
    degree: 4
    gamma: {cv: [0.01, 0.05, 0.25]}
    beta: {cv: [1.1, 2]}
    max_kernels: 100
    search: greedy
  - &rbf {<<: *pol4, name: HKL_rbf, grid: gaussian, gamma: {cv: [0.003, 0.01, 0.025]}}
datasets:
  - {name: boston, split: {test_fraction: 0.5, repeats: 10}}
  - {name: abalone, task: regression}
  - bank-32nh
  - name: pumadyn-32nm  # its interactions are deep, and each brings all its ancestors
    constraints: [*mkl, {<<: *pol4, max_kernels: 300}, {<<: *rbf, max_kernels: 300}]
split: {test_fraction: 0.5, repeats: 3}
kernels: [{type: rbf, features: each}]
baselines: [{type: rbf_svm, name: L2, multipliers: [0.0625, 0.25, 1], costs: [1, 10, 100], folds: 2}]
model: {C: {cv: [0.03, 0.3, 3, 30, 300], folds: 2}}
metric: r2
compare: {reference: MKL}
bounds: {include: []}
predictions: false
