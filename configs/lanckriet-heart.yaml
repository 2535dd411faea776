# The heart table of Lanckriet, Cristianini, Bartlett, El Ghaoui and Jordan (2004).
datasets:
  - heart
  # The row that learns C has the identity as one more kernel, and weights that sum to 4.
  - &learn_C
    name: heart, C learned
    source: heart
    model: {loss: squared_hinge}
    constraints: [{type: trace, total: 4, learn_C: true, name: learned}]
  - {<<: *learn_C, name: "heart, C learned, K1", kernels: [{type: polynomial}]}
  - {<<: *learn_C, name: "heart, C learned, K2", kernels: [{type: rbf, gamma: 1}]}
  - {<<: *learn_C, name: "heart, C learned, K3", kernels: [{type: linear}]}
split: {test_fraction: 0.2, repeats: 30}
kernels:
  - {type: polynomial, degree: 2}
  - {type: rbf, gamma: 1}
  - {type: linear}
normalize: diagonal
constraints:
  - {type: fixed, weights: [3, 0, 0], name: K1}
  - {type: fixed, weights: [0, 3, 0], name: K2}
  - {type: fixed, weights: [0, 0, 3], name: K3}
  - {type: trace, total: 3, name: learned}
  - {type: trace, total: 3, signed: true, name: signed}
model: {loss: [hard_margin, hinge, squared_hinge], C: 1}
bounds: {include: [holdout]}
