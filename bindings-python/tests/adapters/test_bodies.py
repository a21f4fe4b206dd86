import io

import pytest

CONTENT = bytes(range(256)) * 400


def sent(script):
    return [request["body"] for request in script.requests]


@pytest.fixture
def script(faults):
    return faults.script({"status": 503, "headers": {"Retry-After": "0"}}, {"status": 429}, {})


@pytest.fixture
def file(tmp_path):
    (tmp_path / "upload").write_bytes(CONTENT)
    with (tmp_path / "upload").open("rb") as opened:
        yield opened


def test_bytes_are_the_same_on_every_attempt(connect, script):
    connect().request("POST", script.url, body=CONTENT)
    assert sent(script) == [CONTENT] * 3


def test_a_seekable_file_is_the_same_on_every_attempt(connect, script, file):
    if connect.kind in ("HttpxAsyncio", "HttpxTrio"):
        pytest.skip("httpx takes no file as the body of an async request")
    connect().request("POST", script.url, body=file)
    assert sent(script) == [CONTENT] * 3


def test_a_file_is_rewound_to_where_it_stood(connect, script):
    if connect.kind.startswith("Httpx"):
        pytest.skip("httpx declares the length of the whole file")
    (body := io.BytesIO(CONTENT)).seek(1000)
    connect().request("POST", script.url, body=body)
    assert sent(script) == [CONTENT[1000:]] * 3


def test_a_form_is_the_same_on_every_attempt(connect, script, file):
    connect().request("POST", script.url, files={"upload": file})
    first, *others = sent(script)
    assert CONTENT in first
    assert others == [first] * 2


def test_a_generator_gets_one_attempt(connect, script):
    answer = connect().request("PUT", script.url, body=(chunk for chunk in (b"one ", b"two")))
    assert (answer.status, answer.report.reason, sent(script)) == (503, "attempts", [b"one two"])


def test_a_file_that_cannot_seek_gets_one_attempt(connect, script):
    if connect.kind in ("HttpxAsyncio", "HttpxTrio"):
        pytest.skip("httpx takes no file as the body of an async request")

    class Pipe(io.RawIOBase):
        rest = b"once"

        def readable(self):
            return True

        def readinto(self, buffer):
            taken, self.rest = self.rest, b""
            buffer[: len(taken)] = taken
            return len(taken)

    assert connect().request("PUT", script.url, body=Pipe()).status == 503
    assert sent(script) == [b"once"]
