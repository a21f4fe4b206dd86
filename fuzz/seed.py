"""Fills fuzz/corpus from the vectors and fixtures, so that the fuzzers start from real input."""

import json
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


def cases(name: str) -> list[dict[str, Any]]:
    return list(json.loads((ROOT / "tests/vectors" / f"{name}.json").read_bytes()))


def wire(reply: dict[str, Any]) -> str:
    head = "".join(f"{name}: {value}\n" for name, value in reply.get("headers", {}).items())
    return f"{head}\n{reply.get('body', '')}"


saved = (ROOT / "tests/fixtures/run-v1.json").read_text(encoding="utf-8")
policies = [json.dumps(case["policy"]) for name in ("schedules", "runs", "bounds") for case in cases(name)]
streams = [
    'data: {"candidates":[{"content":{"parts":[{"text":"a"}]},"finishReason":"STOP"}]}\r\n\r\n{"error":{"code":503}}',
    ': hi\n\ndata: {"choices":[{"delta":{"content":"a"},"finish_reason":null}]}\n\ndata: [DONE]\n\n',
    'data: {"type":"response.created"}\n\ndata: {"type":"response.output_item.added","item":{"id":"a"}}\n\n',
    'event: ping\ndata: {"type":"message_start"}\n\ndata: a\n\nevent: error\ndata: {"type":"error"}\n\n',
]
corpus = {
    "policy": policies + [case["text"] for case in cases("bad-policies")],
    "reply": [wire(case) for case in cases("replies")],
    "saved": [saved, saved[saved.index('"policy"') : saved.index(',"check"')]],
    "stream": streams,
    "key": [case["code"] for case in cases("codes")],
}
for target, samples in corpus.items():
    folder = ROOT / "fuzz/corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    for index, sample in enumerate(samples):
        (folder / f"seed-{index}").write_text(sample, encoding="utf-8")
