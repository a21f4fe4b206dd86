"""The private attributes that the adapters read. When one moves, its test names the file to mend."""

import asyncio
import io

import aiohttp
import httpx
import httpx2
import pytest
import requests

from ritenta._http import aiohttp_internals, httpx_internals, urllib3_internals


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_httpx_keeps_a_bodys_files_where_httpx_internals_looks(library):
    file = io.BytesIO(b"upload")
    for body in ({"content": file}, {"files": {"upload": file}}):
        request = library.Request("POST", "http://shop.invalid", **body)
        assert httpx_internals.sources_of(request.stream) == [file]


def test_urllib3_keeps_the_socket_and_the_original_response_where_urllib3_internals_looks(faults):
    with requests.get(faults.script({"fault": "stall"}).url, stream=True, timeout=7) as response:
        assert urllib3_internals.socket_of(response.raw).gettimeout() == 7
        assert urllib3_internals.original_of(response.raw).status == 200


def test_aiohttp_keeps_a_calls_timer_and_a_bodys_buffer_where_aiohttp_internals_looks(faults):
    calls, bodies = [], []

    async def look(request, handler):
        calls.append(aiohttp_internals.call_of(request))
        response = await handler(request)
        await response.content.wait_eof()
        bodies.append(aiohttp_internals.peek(response))
        return response

    async def main():
        async with aiohttp.ClientSession(middlewares=[look]) as session:
            await session.get(faults.script({"status": 302, "headers": {"location": faults.script().url}}).url)
            return await (await session.get(faults.script().url)).read()

    assert asyncio.run(main()) == bodies[-1] == b"ok"
    assert calls[0] is calls[1] is not calls[2]
