# The table of Rakotomamonjy, Bach, Canu and Grandvalet (2008). pima and sonar are read from the folder $MKLRUN_DATA.
datasets:
  - pima
  - {name: ionosphere, drop: [a2]}  # it is constant
  - sonar
split: {test_fraction: 0.3, repeats: 20}
kernels:
  # gamma is 1/(2σ²), for σ = 0.5, 1, 2, 5, 7, 10, 12, 15, 17 and 20.
  - &gaussian
    type: rbf
    gamma: [2, 0.5, 0.125, 0.02, 0.0102041, 0.005, 0.00347222, 0.00222222, 0.0017301, 0.00125]
  - &polynomial {type: polynomial, degree: [1, 2, 3]}
  - {<<: *gaussian, features: each}
  - {<<: *polynomial, features: each}
normalize: trace
constraints: [simplex]
model: {lambda: 0.005}  # C = 100/n, which is the paper's C = 100 on kernels of trace 1
bounds: {include: [holdout]}
