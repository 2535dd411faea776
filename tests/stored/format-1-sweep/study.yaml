datasets: [data.csv]
kernels: [{type: rbf, gamma: {log_uniform: [0.1, 1]}, features: {random: 2}, count: 4}]
constraints: [sum]
sweep: 1..2
vary: {split.train_size: [20, 28]}
split: {repeats: 1}
