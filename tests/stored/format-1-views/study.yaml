datasets: [{views: {first: first.csv, second: second.csv}, label: label, drop: [first.id, second.id]}]
kernels: [{type: rbf, features: each_view}, {type: linear, features: each_view}]
constraints: [simplex]
split: {repeats: 1}
bounds: {include: [holdout, cmr]}
