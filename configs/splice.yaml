# Splice junctions in DNA: which lengths of motif, at fixed positions, tell the three classes apart?
datasets: [splice]
kernels: [{type: weighted_degree, degree: 6, orders: each}]
normalize: trace
constraints: [uniform, simplex, elastic_net]
model: {C: 10}
bounds: {include: [holdout]}
