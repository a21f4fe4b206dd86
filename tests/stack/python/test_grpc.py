"""gRPC's errors from a real server, bare and through google-api-core."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Event
from types import SimpleNamespace

import grpc
import pytest
from google.api_core import exceptions, grpc_helpers
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status
from verdicts import check_daily_quota, failure_of

import ritenta
from ritenta import Failure


@pytest.fixture(params=[lambda call: call, grpc_helpers.wrap_errors], ids=["grpc", "google-api-core"])
def service(request):
    service = SimpleNamespace(effects=0, server=grpc.server(ThreadPoolExecutor(2)))

    def handle(_request, context):
        service.effects += 1
        return service.answer(context)

    methods = {"Pay": grpc.unary_unary_rpc_method_handler(handle)}
    service.server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Shop", methods)])
    port = service.server.add_insecure_port("127.0.0.1:0")
    service.server.start()
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.max_receive_message_length", 1000)]) as channel:
        pay = request.param(channel.unary_unary("/Shop/Pay"))
        service.pay = lambda: pay(b"")
        yield service
    service.server.stop(0)


@pytest.mark.parametrize("fault", ["the connection drops", "the reply is too large"])
def test_a_failure_after_the_handler_has_run_is_not_retried(service, fault):
    def drop(context):
        ended = Event()
        context.add_callback(ended.set)
        service.server.stop(0)
        ended.wait(60)

    service.answer = drop if fault == "the connection drops" else lambda _: bytes(2000)
    with pytest.raises((grpc.RpcError, exceptions.GoogleAPICallError)) as raised:
        ritenta.retry(on=ritenta.transient, idempotent=False, initial_delay=0).call(service.pay)
    assert (service.effects, ritenta.report_of(raised.value).reason) == (1, "unsafe")


@pytest.mark.parametrize(
    ("code", "pushback", "failure"),
    [
        ("ABORTED", None, Failure("refused")),
        ("UNAVAILABLE", None, Failure("unknown")),
        ("UNAVAILABLE", "1500", Failure("refused", retry_after=1.5)),
        ("UNAVAILABLE", "-1", Failure("permanent")),
        ("RESOURCE_EXHAUSTED", "1500", Failure("throttled", retry_after=1.5)),
        ("INVALID_ARGUMENT", None, Failure("permanent")),
    ],
)
def test_a_status_and_its_pushback_are_read(service, code, pushback, failure):
    def answer(context):
        context.set_trailing_metadata([("grpc-retry-pushback-ms", pushback)] if pushback else [])
        context.abort(grpc.StatusCode[code], "No")

    service.answer = answer
    assert failure_of(service.pay) == failure


@pytest.mark.parametrize(
    ("seconds", "quota", "failure"),
    [
        (0.25, "PerMinute", Failure("throttled", retry_after=0.25)),
        (300.5, "PerMinute", Failure("throttled", retry_after=300.5)),
        (7200, "PerDay", Failure("quota", retry_after=7200)),
    ],
)
def test_the_details_of_a_status_are_read(service, seconds, quota, failure):
    service.answer = over_quota(seconds, quota)
    assert failure_of(service.pay) == failure


def test_a_daily_quota_that_points_at_the_next_minute_lasts_until_midnight(service):
    service.answer = over_quota(8, "PerDay")
    check_daily_quota(service.pay)


def over_quota(seconds, quota):
    status = status_pb2.Status(code=8, message="No")
    status.details.add().Pack(error_details_pb2.QuotaFailure(violations=[{"quota_id": f"Requests{quota}"}]))
    status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay=timedelta(seconds=seconds)))
    return lambda context: context.abort_with_status(rpc_status.to_status(status))
