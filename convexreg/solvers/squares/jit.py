"""How the kernels of this package are compiled.

Python allocates all their memory. They can therefore run without Numba's reference counts, which
would cost more than the arithmetic of a small step.
"""

from numba import njit

# Sums may be reordered, so that they vectorise. Infinities keep their meaning.
OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}

#: A function that Python calls.
kernel = njit(cache=True, nogil=True, no_cfunc_wrapper=True, **OPTIONS)
#: A function that only compiled code may call. It is cached as a part of its callers.
step = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)
