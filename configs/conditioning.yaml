# How does αᵀKα depend on conditioning? Each kernel has trace n, and eigenvalues that fall by the factor `condition`.
datasets: [ionosphere]
split: {train_size: 200, repeats: 5}
kernels:
  - {type: conditioned, condition: 10, features: {random: 12}, count: 16}
sweep: 1..16:x2
vary:
  kernels.0.condition: [1, 10, 100, 1000, 10000, 100000]
normalize: trace
constraints: [sum]
model: {loss: hard_margin, intercept: false}
bounds: {include: [harmonic, meyer_honorio, moment, holdout], diagnostics: true}
