# Under- and overfitting: training and test error against C.
datasets: [heart, ionosphere]
split: {test_fraction: 0.3, repeats: 10}
kernels:
  - {type: rbf, multiplier: [0.25, 1, 4]}
  - {type: linear}
normalize: trace
constraints: [uniform, simplex]
model: {C: [0.001, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 100, 1000]}
bounds: {include: []}
