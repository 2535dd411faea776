datasets: [data.csv]
kernels: [linear]
constraints: [uniform]
model: {loss: epsilon_insensitive}
split: {folds: 2}
permutations: 1
refit: true
bounds: {include: [holdout], target_range: 5}
