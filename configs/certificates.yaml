# Certificates that use no test label, beside the honest rival: train on half of the rows, and hold out the other half.
# At `test_fraction: 0.2` the test rows only show the true error, and lend `disagreement` their features.
# At 0.6, half as many rows train, and `holdout` is the rival.
datasets:
  - breast_cancer
  - breast-wisconsin
  - ionosphere
  - heart
  - {name: wine, positive: [class_1]}
  - {name: iris, positive: [virginica]}
  - {name: digits, positive: [1, 3, 5, 7, 9]}
  - {name: mfeat, positive: [5, 6, 7, 8, 9]}
split: {test_fraction: 0.2, repeats: 5}
kernels:
  - {type: rbf, gamma: median, multiplier: [0.0625, 0.125, 0.25]}  # wide: narrow kernels put most rows on the margin
normalize: trace
constraints: [simplex, pick_to_learn, {type: pac_bayes, costs: [1, 10, 100], name: pac_bayes}]
model: {C: {cv: [10, 100]}}
bounds: {include: [compression, disagreement, pac_bayes, holdout], calibration: 30}
vary: {split.test_fraction: [0.2, 0.6]}
