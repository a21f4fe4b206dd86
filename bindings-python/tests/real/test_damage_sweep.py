"""Never worse than the bare client: each seed damages a good reply, which an SDK reads bare and then wrapped."""

import asyncio
import itertools
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import pytest
from sdks import NO_TRUST, SDKS
from seeded import seeds

import ritenta

CASES = list(itertools.product(SDKS, ("stream", "client"), (False, True)))


@dataclass
class Reading:
    items: list[object] = field(default_factory=list)
    raised: str | None = None
    """The client's own error."""
    added: Exception | None = None
    """Ritenta's own error."""

    def keep(self, item):
        dump = getattr(item, "model_dump", None)
        self.items.append(dump(exclude={"sdk_http_response"}, warnings=False) if dump else item)


def read(url, sdk, way, is_async, **options):
    library, opener, _ = SDKS[sdk]
    http = (library.AsyncClient if is_async else library.Client)(verify=NO_TRUST, trust_env=False)
    if (limit := options.get("idle_timeout")) and (way, is_async) == ("stream", False):
        # Google's SDKs hide their response, so in sync code only the client's own timeout can end a stall.
        http.event_hooks["request"] = [lambda request: request.extensions["timeout"].update(read=2 * limit)]
    if way == "client":
        ritenta.httpx.with_retries(http, wait_for="content", **options)
    open_stream, seen = opener(url, http, is_async), Reading()
    retried = ritenta.retry(on=ritenta.transient, **options).stream(lambda _: open_stream())

    async def read_async():
        try:
            async for item in retried if way == "stream" else await open_stream():
                seen.keep(item)
        finally:
            await http.aclose()

    try:
        if is_async:
            asyncio.run(read_async())
        else:
            with http:
                for item in retried if way == "stream" else open_stream():
                    seen.keep(item)
    except Exception as error:
        # An SDK may wrap an error with which its body fails, and may name the path of its request.
        if any(isinstance(each, ritenta.StreamError) for each in (error, error.__cause__)):
            seen.added = error
        else:
            seen.raised = f"{type(error).__name__}: {error}".replace(urlsplit(url).path, "")
    return seen


@pytest.mark.filterwarnings("ignore::UserWarning")  # The SDKs warn of values that they do not know.
@pytest.mark.parametrize("seed", seeds(120))
def test_a_damaged_reply_gives_what_the_bare_client_gives(faults, seed):
    sdk, way, is_async = CASES[seed % len(CASES)]
    reply = {"damaged": sdk, "seed": seed}
    # The bare client would wait for ever in a stall, so it reads what came before.
    first, script = faults.script(reply | {"cutsStall": True}), faults.script(reply)
    bare = read(first.url, sdk, "bare", is_async)
    damage = first.requests[0]["damage"]
    stalls = damage["ending"] == "stall"
    options = {"initial_delay": 0, "idempotent": True, "max_attempts": 1 if damage["isCurable"] else 5}
    wrapped = read(script.url, sdk, way, is_async, **options, idle_timeout=0.2 if stalls else None)

    assert script.count == 1
    assert wrapped.raised or wrapped.added or not damage["isCutShort"], "a cut answer passed as whole"
    # An error that is raised before any content comes in place of the stream, and so of its preamble.
    came_in_place = way == "stream" and bare.raised and not wrapped.items and "One" not in str(bare.items)
    assert came_in_place or wrapped.items == bare.items
    if not stalls:
        assert wrapped.raised == bare.raised
        assert wrapped.added is None or damage["kind"] in ("end", "error") or damage.get("spoilsEnd")
