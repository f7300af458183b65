"""Sources in, run folders out."""
