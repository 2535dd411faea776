# Kernel k-means three ways: what each costs in queries, and what it loses. Run it with `mklrun cluster`.
# The sketch is meant for Gaussian mixtures under the linear kernel. On the other two it is a heuristic.
name: kernel-kmeans
datasets:
  - {synthetic: gaussian_mixture, n: 5000, d: 200, k: 5, separation: 15}
  - {synthetic: kmeans_hard_instance, n: 5000, k: 8, epsilon: 0.1}
  - {name: digits, kernels: [{type: rbf, multiplier: [1, 2]}]}
preprocess: none
kernels: [linear]
normalize: none
cluster: {method: [exact, nystrom, sketch], epsilon: 0.1}
