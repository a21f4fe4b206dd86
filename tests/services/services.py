"""Starts the services from Python, for its tests and benchmarks."""

import base64
import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

_direct = build_opener(ProxyHandler({}))


def _ask(url: str, body: object = None) -> Any:
    with _direct.open(url, None if body is None else json.dumps(body).encode()) as response:
        return json.load(response)


@dataclass
class Script:
    url: str
    log: str

    @property
    def requests(self) -> list[dict[str, Any]]:
        return [each | {"body": base64.b64decode(each["body"])} for each in _ask(self.log)["requests"]]

    @property
    def count(self) -> int:
        return len(self.requests)

    @property
    def early(self) -> int:
        return int(_ask(self.log)["early"])


class Service:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process = process
        self.url = self._line()

    def _line(self) -> str:
        assert self._process.stdout is not None
        if not (line := self._process.stdout.readline().strip()):
            raise RuntimeError(f"{self._process.args!r} ended without an answer")
        return line

    def tell(self, command: str) -> None:
        """For PostgreSQL: `stop`, `start` or `restart`."""
        print(command, file=self._process.stdin, flush=True)
        self._line()

    def script(self, *replies: dict[str, Any], **fields: object) -> Script:
        return Script(**_ask(f"{self.url}/scripts", {"replies": replies or [{}], **fields}))

    def dead_url(self) -> str:
        return str(_ask(f"{self.url}/dead", {})["url"])


@contextmanager
def start(name: str, *arguments: str) -> Iterator[Service]:
    command = ["node", str(Path(__file__).with_name(f"{name}.mjs")), *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Service(process)
