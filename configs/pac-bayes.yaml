# Certify a classifier with learned weights, using no test rows. The test rows here only show the true error.
datasets:
  - breast_cancer
  - breast-wisconsin
  - ionosphere
  - heart
  - {name: digits, positive: [1, 3, 5, 7, 9]}
  - {name: mfeat, positive: [5, 6, 7, 8, 9]}
  - name: splice
    positive: [EI, IE]
    kernels: [{type: spectrum, k: [4, 5, 6], normalize: diagonal}]
split: {test_fraction: 0.1, repeats: 3}
kernels:
  - {type: rbf, gamma: median, multiplier: [0.125, 0.25, 0.5, 1, 2, 4]}
normalize: trace
constraints: [pac_bayes, simplex]
model: {C: 1}
bounds: {include: [pac_bayes, holdout], calibration: 30}
