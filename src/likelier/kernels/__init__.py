"""Serial numba loops over plain arrays. Callers validate, and the engine owns the threads."""
