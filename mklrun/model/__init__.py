"""From a description of a model to a predictor: the one path that the commands and the estimators share."""
