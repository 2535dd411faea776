"""The `cluster:` options."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from mklrun.base import Count, NonNegative, Spec

ClusterMethod = Literal["exact", "nystrom", "sketch"]
AS_LIST = BeforeValidator(lambda given: given if isinstance(given, list) else [given])


class ClusterOptions(Spec):
    """What `mklrun cluster` does. A list for `k` or `method` gives rows for each."""

    k: Annotated[list[Count], Field(min_length=1), AS_LIST] | None = None  # default: the number of classes
    method: Annotated[list[ClusterMethod], Field(min_length=1), AS_LIST] | None = None
    weights: Annotated[list[NonNegative], Field(min_length=1)] | None = None  # of the kernels; default: all 1
    starts: Annotated[int, Field(ge=1, le=10_000)] = 10
    iterations: Count = 300
    epsilon: Annotated[float, Field(gt=0, lt=1)] = 0.1  # sizes the sketch, and Nyström without `approximation`
    exact_cost: bool | None = None  # whether to price an approximate clustering in the exact kernel
