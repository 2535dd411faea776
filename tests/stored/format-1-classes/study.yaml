datasets: [data.csv]
kernels: [rbf, linear]
constraints: [simplex]
model: {multiclass: per_class, class_weight: balanced}
split: {repeats: 1}
bounds: {include: [holdout, cmr]}
