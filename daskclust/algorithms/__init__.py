"""Which passes to make over the data."""
