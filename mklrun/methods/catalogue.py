"""Every entry that `constraints:` and `baselines:` accept. List a new method in LEARNERS."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from mklrun.base import by_type
from mklrun.methods.baselines import BASELINES
from mklrun.methods.nonlinear.chapelle import RadiusMargin, Span
from mklrun.methods.nonlinear.continuous import Continuous
from mklrun.methods.nonlinear.hierarchical import Hierarchical
from mklrun.methods.nonlinear.hyperkernel import Hyperkernel
from mklrun.methods.nonlinear.polynomial import PolynomialCombination
from mklrun.methods.nonlinear.product import Product
from mklrun.methods.pac_bayes import PacBayes
from mklrun.problems.constraints import CONSTRAINTS

LEARNERS = (PacBayes, RadiusMargin, Span, Product, PolynomialCombination, Continuous, Hierarchical, Hyperkernel)

BARE_TYPE = BeforeValidator(lambda given: {"type": given} if isinstance(given, str) else given)
AnyMethod: Any = Annotated[by_type((*CONSTRAINTS, *LEARNERS)), BARE_TYPE]
AnyBaseline: Any = Annotated[by_type(BASELINES), BARE_TYPE]
