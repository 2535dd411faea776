"""Every entry that `constraints:` and `baselines:` accept. List a new method in LEARNERS."""

from typing import Annotated, Any

from mklrun.base import BARE_TYPE, by_type
from mklrun.methods.baselines import BASELINES
from mklrun.methods.nonlinear.chapelle import RadiusMargin, Span
from mklrun.methods.nonlinear.continuous import Continuous
from mklrun.methods.nonlinear.hierarchical import Hierarchical
from mklrun.methods.nonlinear.hyperkernel import Hyperkernel
from mklrun.methods.nonlinear.polynomial import PolynomialCombination
from mklrun.methods.nonlinear.product import Product
from mklrun.methods.pac_bayes import PacBayes
from mklrun.problems.constraints import CONSTRAINTS, Method

LEARNERS = (PacBayes, RadiusMargin, Span, Product, PolynomialCombination, Continuous, Hierarchical, Hyperkernel)

AnyMethod: Any = Annotated[by_type((*CONSTRAINTS, *LEARNERS)), BARE_TYPE]
AnyBaseline: Any = Annotated[by_type(BASELINES), BARE_TYPE]
METHODS: tuple[type[Method], ...] = (*CONSTRAINTS, *LEARNERS, *BASELINES)
METHOD_TYPES = tuple(method.model_fields["type"].default for method in METHODS)
