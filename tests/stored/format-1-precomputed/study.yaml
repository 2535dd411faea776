datasets: [data.csv]
kernels: [{type: precomputed, path: K.csv}, {type: precomputed, path: L.npy, normalize: trace, repair: true}, rbf]
constraints: [uniform, lp]
refit: true
split: {repeats: 1}
bounds: {include: [holdout, cmr]}
