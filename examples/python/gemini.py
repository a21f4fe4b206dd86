"""A Gemini call that survives its 429s.

pip install httpx, then: GEMINI_API_KEY=... python gemini.py "Why retry with jitter?"
"""

import os
import sys

import httpx

import ritenta

BASE_URL = os.environ.get("GEMINI_BASE_URL", "https://generativelanguage.googleapis.com")
MODEL = os.environ.get("GEMINI_MODEL", "gemini-flash-latest")


def show(event: ritenta.RetryEvent) -> None:
    outcome = f"attempt {event.attempt}: {event.status or event.error_type}"
    if event.wait is not None:
        print(f"{outcome} ({event.kind}), waiting {event.wait:.2f} s, set by the {event.wait_source}")
    elif event.reason is not None:
        print(f"{outcome} ({event.kind}), giving up: {event.reason}")
    else:
        print(outcome)


def main(prompt: str) -> int:
    if not (key := os.environ.get("GEMINI_API_KEY")):
        sys.exit("Set GEMINI_API_KEY.")
    client = ritenta.httpx.with_retries(
        httpx.Client(base_url=BASE_URL, headers={"x-goog-api-key": key}, timeout=30),
        initial_delay="2s",
        jitter="+30%",
        deadline="55s",
        idempotent=True,  # Generating twice does no harm, so a lost reply is retried too.
        on_retry=show,
        on_give_up=show,
        on_success=show,
    )
    with client:
        question = {"contents": [{"parts": [{"text": prompt}]}]}
        response = client.post(f"/v1beta/models/{MODEL}:generateContent", json=question)
    if response.is_error:
        print(f"no answer: {ritenta.report_of(response)}")
        return 3
    print(response.json()["candidates"][0]["content"]["parts"][0]["text"])
    return 0


if __name__ == "__main__":
    sys.exit(main(" ".join(sys.argv[1:]) or "Say hello in five words."))
