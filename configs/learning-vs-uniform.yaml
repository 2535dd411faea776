# A small version of when-learning-helps, on bundled data: its kinds of list and its methods, in under a minute.
datasets:
  - {name: "widths: heart", source: heart}
  - {name: "features: heart", source: heart, kernels: [{type: rbf, features: each}]}
  - {name: "views: mfeat", <<: &mfeat {source: mfeat, positive: [1, 3, 5, 7, 9]}, kernels: [&views {type: rbf, features: each_view}]}
  - {name: "20 noise views: mfeat", <<: *mfeat, kernels: [*views, {type: noise, count: 20}]}
split: {train_size: 150, test_fraction: 0.2, repeats: 3}
kernels: [{type: rbf, multiplier: [0.015625, 0.0625, 0.25, 1, 4, 16, 64]}]
constraints: [uniform, evidence, simplex, {type: lp, p: 2}, elastic_net, alignment, easymkl]
compare: {reference: uniform, equivalence: 0.01}
bounds: {include: []}
importance: none
predictions: false
