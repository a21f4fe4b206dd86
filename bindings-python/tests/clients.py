"""Each HTTP adapter behind one small interface, so that one set of tests holds them all to the same rules."""

import asyncio
import ssl
from dataclasses import dataclass

import aiohttp
import anyio.from_thread
import httpx
import httpx2
import requests

import ritenta


@dataclass
class Answer:
    status: int
    response: object
    read: object

    @property
    def report(self):
        return ritenta.report_of(self.response)


class Httpx:
    """Every client has a pool of one connection, so a response that is left open blocks the next attempt."""

    library = httpx
    is_async = False

    def __init__(self, stack, options, trust):
        client = self.library.Client(**self.settings(trust))
        self.client = stack.enter_context(ritenta.httpx.with_retries(client, **options))

    def settings(self, trust):
        verify = ssl.create_default_context(cafile=trust) if trust else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        limits = self.library.Limits(max_connections=1)
        return {"limits": limits, "verify": verify, "follow_redirects": True, "timeout": 20, "trust_env": False}

    def build(self, method, url, body=None, files=None, headers=None):
        return self.client.build_request(method, url, content=body, files=files, headers=headers)

    def request(self, method, url, stream=False, **given):
        response = self.client.send(self.build(method, url, **given), stream=stream)
        return Answer(response.status_code, response, response.read if stream else lambda: response.content)


class Httpx2(Httpx):
    library = httpx2


async def _chunks(body):
    for chunk in body:
        yield chunk


def _as_async(body):
    return _chunks(body) if hasattr(body, "__next__") and not hasattr(body, "read") else body


class HttpxAsyncio(Httpx):
    backend = "asyncio"
    is_async = True

    def __init__(self, stack, options, trust):
        self.portal = stack.enter_context(anyio.from_thread.start_blocking_portal(self.backend))
        self.client = ritenta.httpx.with_retries(httpx.AsyncClient(**self.settings(trust)), **options)
        stack.callback(self.portal.call, self.client.aclose)

    def request(self, method, url, stream=False, body=None, **given):
        request = self.build(method, url, _as_async(body), **given)
        response = self.portal.call(lambda: self.client.send(request, stream=stream))
        read = (lambda: self.portal.call(response.aread)) if stream else (lambda: response.content)
        return Answer(response.status_code, response, read)


class HttpxTrio(HttpxAsyncio):
    backend = "trio"


class Requests:
    is_async = False

    def __init__(self, stack, options, trust):
        self.client = stack.enter_context(ritenta.requests.with_retries(requests.Session(), **options))
        self.client.trust_env, self.client.verify = False, trust or True
        self.client.mount("http://", requests.adapters.HTTPAdapter(pool_maxsize=1, pool_block=True))

    def request(self, method, url, body=None, **given):
        response = self.client.request(method, url, data=body, timeout=20, **given)
        return Answer(response.status_code, response, lambda: response.content)


class Aiohttp:
    is_async = True

    def __init__(self, stack, options, trust):
        self.runner = stack.enter_context(asyncio.Runner())

        async def connect():
            connector = aiohttp.TCPConnector(limit=1, ssl=ssl.create_default_context(cafile=trust) if trust else True)
            return aiohttp.ClientSession(connector=connector, middlewares=[ritenta.aiohttp.middleware(**options)])

        self.client = self.runner.run(connect())
        stack.callback(lambda: self.runner.run(self.client.close()))

    def request(self, method, url, stream=False, body=None, files=None, headers=None):
        async def send():
            response = await self.client.request(method, url, data=files or _as_async(body), headers=headers)
            if not stream:
                await response.read()
            return response

        response = self.runner.run(send())
        read = response.content.read if stream else response.read
        return Answer(response.status, response, lambda: self.runner.run(read()))


ADAPTERS = [Httpx, Httpx2, HttpxAsyncio, HttpxTrio, Requests, Aiohttp]
