"""Reading a table of 20,000 columns into a checked data set, against pandas.read_csv alone."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from mklrun.data.dataset import load_dataset
from mklrun.data.spec import DataSpec


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def compare(name, path, **keys):
    pairs = [
        (seconds(lambda: load_dataset(DataSpec(path=str(path), **keys))), seconds(lambda: pd.read_csv(path)))
        for _ in range(3)
    ]
    ours, theirs = np.min(pairs, axis=0)
    print(f"{name:<44}{ours:6.2f} s, pandas {theirs:5.2f} s: {ours / theirs:.2f} times", flush=True)


def main():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "wide.csv")
        for n in (50, 200, 1000):
            frame = pd.DataFrame(rng.normal(size=(n, 20_000)).round(4)).add_prefix("g").rename(index="s{}".format)
            labels = pd.Series(["a", "b"] * (n // 2), frame.index, name="label")
            pd.concat([frame, labels], axis=1).to_csv(path)
            compare(f"{n:,} rows", path)
            if n == 200:
                pd.concat([frame.mask(frame > 2), labels], axis=1).to_csv(path, quoting=2, na_rep="NA")
                path.write_text(path.read_text().replace('"NA"', "NA"))
                compare(f"{n:,} rows as R writes them, 2% NA", path)
                pd.concat([frame.abs().astype(int), labels], axis=1).to_csv(path)
                compare(f"{n:,} rows of counts", path)


if __name__ == "__main__":
    main()
