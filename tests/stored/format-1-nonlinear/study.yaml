datasets: [data.csv]
kernels: [rbf, linear]
constraints: [radius_margin, span, product, polynomial, continuous, {type: hierarchical, degree: 2}, hyperkernel]
model: {loss: squared_hinge}
split: {repeats: 1}
bounds: {include: [holdout, cmr]}
