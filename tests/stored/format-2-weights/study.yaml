datasets: [{path: data.csv, weights: w}]
kernels: [rbf]
constraints: [uniform]
baselines: [best_single_cv]
split: {repeats: 1, test_fraction: 0.4}
bounds: {include: [holdout]}
