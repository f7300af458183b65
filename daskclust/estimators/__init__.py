"""The public estimators and functions: check arguments, call an algorithm, hold the result."""
