datasets:
  - {name: cases, path: data.csv, label: status, drop: [side]}
  - {name: sides, path: data.csv, label: side, drop: [status], split: {folds: 2}}
kernels: [linear]
constraints: [uniform]
split: {repeats: 1}
bounds: {include: [holdout]}
