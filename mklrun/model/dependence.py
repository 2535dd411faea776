"""What a fit took from its training rows, besides θ and α. A bound's standing follows from it."""

from enum import Enum

CALIBRATE = "fitted on the training rows; set `bounds.calibration`"


class Dependence(Enum):
    """Each value is the reason that a bound gives when it cannot allow for it. The first present is given."""

    LANDMARKS = "the approximation's landmarks were drawn from the training rows"
    UNDECLARED = "an extension's kernel may depend on the rows; if it does not, give it `fixed_beforehand = True`"
    SCALING = f"the scaling was {CALIBRATE}"
    ENCODING = f"category codes or missing values were {CALIBRATE}"
    KERNELS = f"kernel widths or normalisation were {CALIBRATE}"
    OPTIONS = "an option of a kernel or constraint was tuned on the same rows"
    COST = "C was chosen on the same rows"
    CLASS_WEIGHTS = "the class weights were counted on the same rows"
