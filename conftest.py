"""Settings for the tests and for the examples in docstrings and docs."""

import os

# Parallel workers would otherwise each start a thread for every core.
for library in ("OMP", "OPENBLAS", "MKL", "RAYON"):
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")
