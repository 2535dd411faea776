# When does learning the kernel weights beat their plain average?
# results/published/when-learning-helps/README.md explains the protocol. Sets that are not bundled are read from $MKLRUN_DATA.
datasets:
  # Seven RBF widths on all features.
  - {name: "widths: spambase", source: spambase, split: &large {train_size: 800, test_fraction: 0.25, repeats: 10}}
  - {name: "widths: magic04", <<: &magic {source: magic04, split: {train_size: 800, test_fraction: 0.06, repeats: 10}}}
  - {name: "widths: digits", source: digits, split: *large, positive: [1, 3, 5, 7, 9]}
  - {name: "widths: pima", source: pima}
  - {name: "widths: australian", source: australian}
  - {name: "widths: breast_cancer", source: breast_cancer}
  - {name: "widths: ionosphere", source: ionosphere}
  - name: "widths: abalone"
    source: abalone
    split: *large
    <<: &regression
      task: regression
      metric: r2
      constraints: [uniform, evidence, simplex, &lp {type: lp, p: 2}, elastic_net, alignment]
  - {name: "widths: diabetes", source: diabetes, <<: *regression}

  # An RBF kernel on each feature.
  - {name: "features: spambase", source: spambase, split: *large, kernels: &each [{type: rbf, features: each}]}
  - {name: "features: magic04", <<: *magic, kernels: *each}
  - {name: "features: pima", source: pima, kernels: *each}
  - {name: "features: australian", source: australian, kernels: *each}
  - {name: "features: breast_cancer", source: breast_cancer, kernels: *each}
  - {name: "features: ionosphere", source: ionosphere, kernels: *each}
  - {name: "features: abalone", source: abalone, split: *large, <<: *regression, kernels: *each}
  - {name: "features: diabetes", source: diabetes, <<: *regression, kernels: *each}

  # Real views, with an RBF kernel on each, or the orders of a kernel on strings.
  - name: "views: wheat"
    <<: &wheat
      views: {markers: $MKLRUN_DATA/wheat/markers.csv.gz}
      labels: $MKLRUN_DATA/wheat/yield.csv
      id: line
      label: E1
      <<: *regression
    kernels: [&views {type: rbf, features: each_view}, &pedigree {type: precomputed, path: $MKLRUN_DATA/wheat/pedigree.csv.gz}]
  - name: "views: breast-tcga"
    <<: &tcga
      views:
        mrna: $MKLRUN_DATA/breast-tcga/mrna.csv
        mirna: $MKLRUN_DATA/breast-tcga/mirna.csv
        protein: $MKLRUN_DATA/breast-tcga/protein.csv
      labels: $MKLRUN_DATA/breast-tcga/subtype.csv
    kernels: [*views]
  - name: "views: mfeat"
    <<: &mfeat
      views:
        fou: $MKLRUN_DATA/mfeat/fou.csv.gz
        fac: $MKLRUN_DATA/mfeat/fac.csv.gz
        kar: $MKLRUN_DATA/mfeat/kar.csv.gz
        pix: $MKLRUN_DATA/mfeat/pix.csv.gz
        zer: $MKLRUN_DATA/mfeat/zer.csv.gz
        mor: $MKLRUN_DATA/mfeat/mor.csv
      label: label
      task: classification
      split: {train_size: 200, test_fraction: 0.25, repeats: 10}
    kernels: [*views]
  - {name: "views: splice", source: splice, positive: [EI, IE], split: *large, kernels: &dna [{type: weighted_degree, degree: 6, orders: each}]}
  - {name: "views: promoters", source: promoters, kernels: *dna}
  - name: "views: sentiment-amazon"
    source: sentiment-amazon
    split: {test_fraction: 0.25, repeats: 10}
    kernels: [{type: spectrum, k: [1, 2, 3, 4, 5, 6], normalize: diagonal}]

  # The same lists with 3 views of noise, and with 20. Each is a linear kernel on 20 normal numbers.
  - {name: "3 noise views: wheat", <<: *wheat, kernels: [*views, *pedigree, &few {type: noise, count: 3}]}
  - {name: "3 noise views: breast-tcga", <<: *tcga, kernels: [*views, *few]}
  - {name: "3 noise views: mfeat", <<: *mfeat, kernels: [*views, *few]}
  - {name: "3 noise views: magic04", <<: *magic, kernels: [&widths {type: rbf, multiplier: [0.015625, 0.0625, 0.25, 1, 4, 16, 64]}, *few]}
  - {name: "3 noise views: breast_cancer", source: breast_cancer, kernels: [*widths, *few]}
  - {name: "3 noise views: ionosphere", source: ionosphere, kernels: [*widths, *few]}
  - {name: "3 noise views: diabetes", source: diabetes, <<: *regression, kernels: [*widths, *few]}
  - {name: "20 noise views: wheat", <<: *wheat, kernels: [*views, *pedigree, &many {type: noise, count: 20}]}
  - {name: "20 noise views: breast-tcga", <<: *tcga, kernels: [*views, *many]}
  - {name: "20 noise views: mfeat", <<: *mfeat, kernels: [*views, *many]}
  - {name: "20 noise views: magic04", <<: *magic, kernels: [*widths, *many]}
  - {name: "20 noise views: breast_cancer", source: breast_cancer, kernels: [*widths, *many]}
  - {name: "20 noise views: ionosphere", source: ionosphere, kernels: [*widths, *many]}
  - {name: "20 noise views: diabetes", source: diabetes, <<: *regression, kernels: [*widths, *many]}
split: {test_fraction: 0.2, repeats: 10}  # for the sets of under 1,000 rows
kernels: [*widths]
constraints: [uniform, evidence, simplex, *lp, elastic_net, alignment, easymkl]
compare: {reference: uniform, equivalence: 0.01}
bounds: {include: []}
importance: none
predictions: false
