datasets: [data.csv]
kernels: [rbf]
