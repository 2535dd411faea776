datasets: [data.csv]
kernels: [rbf, polynomial]
constraints: [simplex]
approximation: {rank: 8}
model: {lambda: 0.01}
split: {repeats: 1}
bounds: {include: [stability]}
