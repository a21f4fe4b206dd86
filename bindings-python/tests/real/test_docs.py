"""Runs each Python block of the README and the docs by itself, in virtual time."""

import ast
import asyncio
import inspect
import re
from pathlib import Path

import httpx
import pytest
import requests
from databases import Database
from fastapi import FastAPI
from scripted import Flaky

import ritenta

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", ROOT / "bindings-python/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCKS = {
    f"{page.relative_to(ROOT)}:{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S), 1)
}


@pytest.fixture
def prelude(faults, postgres, tmp_path, monkeypatch):
    """The names that a block may use without defining them."""
    monkeypatch.chdir(tmp_path)
    database = Database.create("postgres", tmp_path, lambda: postgres)
    database.query("CREATE TABLE accounts (id int, cents int)")
    jobs = Flaky({"state": "queued"}, {"state": "done"})
    return {
        "ritenta": ritenta,
        "httpx": httpx,
        "requests": requests,
        "url": faults.script({"gemini": "minute"}, {"gemini": "ok"}).url,
        "openai_url": faults.script({"openai": "rate-limit"}, {"openai": "ok"}).url,
        "DATABASE_URL": database.address,
        "api_key": "test",
        "app": FastAPI(),
        "body": b"{}",
        "key": "order-1",
        "prompt": "Say hello.",
        "text": '{"initialDelay": "2s"}',
        "purge": Flaky(ConnectionRefusedError, 3),
        "fetch_job": lambda _name: jobs(),
        "charge": lambda claim: {"paid": claim.key},
        "user_of": lambda _scope: "alice",
    }


@pytest.mark.usefixtures("virtual_clock")
@pytest.mark.parametrize("place", BLOCKS)
def test_a_block_runs(place, prelude):
    outcome = eval(compile(BLOCKS[place], place, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), prelude)
    if inspect.iscoroutine(outcome):
        asyncio.run(outcome)


def test_the_guide_has_blocks_to_run():
    assert "docs/python.md:1" in BLOCKS
