datasets: [data.csv]
kernels: [rbf, linear]
constraints: [pac_bayes, simplex]
baselines: [knn, best_single_cv, rbf_svm]
model: {C: {cv: [0.1, 1, 10], folds: 3}}
split: {repeats: 1}
bounds: {include: [holdout, pac_bayes], calibration: 4}
