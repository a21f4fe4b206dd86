"""Options that are functions of the request."""

import pytest

from ritenta import Breaker, Budget, Pacer, PolicyError


def test_an_adapter_chooses_its_objects_from_each_request(connect, faults):
    breaker, budget, pacer = Breaker(threshold=2), Budget(refill="1d"), Pacer(limits={"requests": "100/h"})
    client = connect(
        breaker=lambda request: breaker.of(request.headers["x-customer"]),
        budget=lambda request: budget.of(request.headers["x-customer"]),
        pacer=lambda request: pacer if request.method == "POST" else None,
        priority=lambda request: len(request.headers["x-customer"]),
    )
    down, up = faults.script({"status": 503}), faults.script({})
    assert client.request("GET", down.url, headers={"x-customer": "ann"}).report.reason == "breaker"
    assert client.request("POST", up.url, headers={"x-customer": "bo"}).status == 200
    assert [(breaker.of(key).state, budget.of(key).tokens) for key in ("ann", "bo")] == [("open", 9), ("closed", 10)]
    assert pacer.snapshot()["limits"][0]["used"] == 1


@pytest.mark.parametrize("option", ["pacer", "priority"])
def test_a_wrong_choice_is_refused_before_the_request_is_sent(connect, faults, option):
    script = faults.script({})
    with pytest.raises(PolicyError, match=option):
        connect(**{option: lambda request: "first"}).request("GET", script.url)
    assert script.count == 0
