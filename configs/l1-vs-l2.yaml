# An L1 against an L2 constraint on the weights of many rank-one kernels, one for each feature.
datasets:
  # Even digits against odd ones, from their pixels. Many pixels say a little.
  - name: mfeat
    positive: [0, 2, 4, 6, 8]
    split: {train_size: 100, test_fraction: 0.05, repeats: 5}
    kernels: [{type: linear, features: {view: pix, each: true}}]
  # Only the first 6 of 202 features depend on the label.
  - {synthetic: weston_linear, n: 150, split: {train_size: 50, repeats: 5}}
kernels: [{type: linear, features: each}]
sweep: 50,200
normalize: trace
constraints: [uniform, simplex, {type: lp, p: 2}]
model: {loss: squared_hinge, C: {cv: [0.1, 1, 10], folds: 3}}
bounds: {include: []}
