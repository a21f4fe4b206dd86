"""The Python side of the race, as `race` in peer.mjs: racer.py DATABASE NAME KEYS."""

import json
import sys
import time

from databases import Database

from ritenta.idempotency import KeyInProgress, once

address, name, keys = sys.argv[1:]
database = Database(address)
store = database.store(timeout=60)


def work(claim):
    database.charge(claim.transaction(), claim.key, name)
    return {"by": name}


print("ready", flush=True)
input()
results = {}
for key in json.loads(keys):
    while key not in results:
        try:
            results[key] = once(store, key, work, payload=f"é{key}")
        except KeyInProgress:
            time.sleep(0.005)
print(json.dumps(results))
