from invscat.linalg.backend import Backend
from invscat.physics import operator_cache
from tests.cases import create_small_setup


def test_cache_evicts_least_recently_used_grid(monkeypatch):
    monkeypatch.setattr(operator_cache, "_MAX_CACHED_GRIDS", 2)
    setup = create_small_setup()
    (cache,) = operator_cache.create_operator_caches(setup, Backend())
    grids = [setup.domain.create_tiling_grid(cells) for cells in (4, 5, 6)]
    reused_operators = cache.get_operators(grids[0])
    evicted_operators = cache.get_operators(grids[1])
    cache.get_operators(grids[0])
    cache.get_operators(grids[2])
    assert cache.get_operators(grids[0]) is reused_operators
    assert cache.get_operators(grids[1]) is not evicted_operators
