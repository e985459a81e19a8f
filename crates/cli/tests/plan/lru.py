"""Prints libCacheSim's LRU misses. Usage: lru.py ACCESSES CAPACITY...; an access is `ID SIZE`."""

import sys
from pathlib import Path

import libcachesim

accesses = [line.split() for line in Path(sys.argv[1]).read_text().splitlines()]
for capacity in sys.argv[2:]:
    cache = libcachesim.LRU(cache_size=int(capacity), hashpower=16)
    requests = (libcachesim.Request(obj_id=int(id_), obj_size=int(size)) for id_, size in accesses)
    print(sum(not cache.get(request) for request in requests))
