from numba import njit
from numba.core.caching import CacheImpl

from fire.utils.runtime import compile_cached


def test_compile_cached_works_without_writable_cache(monkeypatch):
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    assert compile_cached(njit, lambda value: value + 1, nogil=True)(1) == 2
