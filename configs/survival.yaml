# Time to distant metastasis from clinical findings and 76 genes (Desmedt et al. 2007), and time to recurrence in a
# trial (Schumacher et al. 1994). The files are not bundled: results/published/survival says how to make them.
datasets:
  - name: gse7390
    views: {clinical: $MKLRUN_DATA/survival/gse7390-clinical.csv, genes: $MKLRUN_DATA/survival/gse7390-genes.csv}
    labels: $MKLRUN_DATA/survival/gse7390-outcome.csv
    id: id
    label: {time: time, event: event}
    kernels: [{type: linear, features: each_view}, {type: rbf, features: each_view}]
    baselines: [linear, each_view]
  - name: gbsg2
    path: $MKLRUN_DATA/survival/gbsg2.csv
    id: id
    label: {time: time, event: event}
kernels: [{type: linear}, {type: polynomial, degree: 2}, {type: rbf, multiplier: [0.25, 1, 4]}]
split: {folds: 5, repeats: 2, stratify: true}
constraints: [uniform, simplex, {type: lp, p: 2}]
baselines: [linear]
bounds: {include: []}
