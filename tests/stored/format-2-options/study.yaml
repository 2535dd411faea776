datasets: [data.csv]
kernels: [{type: rbf, gamma: median}, {type: laplacian, gamma: {cv: [0.1, 1], folds: 5}}, matern, {type: polynomial, degree: 3}, conditioned]
constraints: [{type: lp, p: {cv: [2, 4]}}, elastic_net, easymkl, {type: pick_to_learn, constraint: {type: lp, p: 2}}]
baselines: [knn]
model: {C: {cv: [0.1, 1]}, probability: true}
metric: roc_auc
split: {repeats: 1, stratify: true}
bounds: {include: [holdout, pac_bayes]}
