# Ong, Smola and Williamson (2005): the harmonic hyperkernel, with one setting for all sets, beside a tuned SVM.
# Sets that are not bundled are read from the folder $MKLRUN_DATA. results/published/hyperkernels has the published figures.
datasets: [pima, ionosphere, breast_cancer, heart, {name: thyroid, classes: [abnormal, normal]}, sonar, australian, glass]
split: {test_fraction: 0.4, repeats: 10}
kernels: [{type: rbf}]
normalize: trace
constraints: [hyperkernel]
baselines: [{type: rbf_svm, name: rbf_svm, multipliers: [0.0625, 0.25, 1, 4], costs: [0.1, 1, 10, 100], folds: 3}]
model: {C: 1}
bounds: {include: [holdout]}
