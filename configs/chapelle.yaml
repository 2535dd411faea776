# Chapelle et al. (2002): C and the RBF width by gradient descent, against five-fold cross-validation on a 10×10 grid.
# All sets but heart are read from the folder $MKLRUN_DATA. results/published/chapelle has the published figures.
datasets:
  - {name: breast-ljubljana, split: {train_size: 200, repeats: 20}}
  - {name: pima, split: {train_size: 468, repeats: 10}}
  - {name: heart, split: {train_size: 170, repeats: 20}}
  - {name: thyroid, classes: [abnormal, normal], split: {train_size: 140, repeats: 20}}
  - {name: titanic, split: {train_size: 150, repeats: 20}}
kernels: [{type: rbf}]
normalize: trace
constraints: [radius_margin, span]
baselines:
  - type: rbf_svm
    name: cross_validation
    multipliers: [0.03125, 0.0625, 0.125, 0.25, 0.5, 1, 2, 4, 8, 16]
    costs: [0.0625, 0.125, 0.25, 0.5, 1, 2, 4, 8, 16, 32]
model: {loss: squared_hinge}
bounds: {include: [holdout]}
