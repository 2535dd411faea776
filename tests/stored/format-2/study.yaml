datasets: [data.csv]
kernels: [linear, rbf]
constraints: [simplex]
split: {repeats: 1}
bounds: {include: [holdout, cmr]}
