datasets: [{path: data.csv, id: patient_id}]
kernels: [rbf]
constraints: [uniform]
preprocess: none
split: {repeats: 1}
bounds: {include: [holdout, disagreement, pac_bayes]}
