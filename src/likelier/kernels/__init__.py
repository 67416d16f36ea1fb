"""Serial numba loops over plain arrays. Callers validate, and the engine owns the threads.

numba's disk cache misses a change in another file, so a kernel and its callees share a module.
Only `loading` and `machine` serve several: clear the cache after changing those.
"""
