datasets: [{synthetic: gaussian_mixture, n: 6}]
kernels: [{type: rbf, gamma: median}]
constraints: [uniform]
model: {multiclass: per_class}
split: {folds: leave_one_out}
sweep: 1
bounds: {include: []}
