"""From a data set and a method to a model: the one path that the command line and the estimators share."""
