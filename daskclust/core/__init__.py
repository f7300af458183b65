"""In-memory work on weighted rows: metrics, seeding, summaries and solvers."""
