datasets: [{path: data.csv, text: dna}]
split: {repeats: 1}
kernels: [linear, cosine, polynomial, rbf, laplacian, spectrum, {type: ngram, k: 1}, noise, conditioned]
constraints: [sum, simplex]
bounds: {include: [holdout, cmr]}
