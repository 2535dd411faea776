"""Every entry that `constraints:` and `baselines:` accept. List a new method in LEARNERS."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from mklrun.base import by_type
from mklrun.methods.baselines import BASELINES
from mklrun.methods.pac_bayes import PacBayes
from mklrun.problems.constraints import CONSTRAINTS

LEARNERS = (PacBayes,)

BARE_TYPE = BeforeValidator(lambda given: {"type": given} if isinstance(given, str) else given)
AnyMethod: Any = Annotated[by_type((*CONSTRAINTS, *LEARNERS)), BARE_TYPE]
AnyBaseline: Any = Annotated[by_type(BASELINES), BARE_TYPE]
