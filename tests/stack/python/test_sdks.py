"""The errors of vendors' SDKs, raised against the fault server."""

import anthropic
import boto3
import litellm
import openai
import pytest
import stripe
from botocore.config import Config
from verdicts import check_daily_quota, failure_of, kind_of

from ritenta import Failure

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydantic")


def aws(service, url, timeout=60, attempts=1):
    config = Config(retries={"total_max_attempts": attempts}, read_timeout=timeout, s3={"addressing_style": "path"})
    keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none"}
    return boto3.client(service, endpoint_url=url, region_name="us-east-1", config=config, **keys)


def with_dynamodb(url, timeout=60):
    aws("dynamodb", url, timeout).list_tables()


def with_stripe(url, timeout=60):
    stripe.enable_telemetry = False
    http = stripe.RequestsClient(timeout=timeout)
    client = stripe.StripeClient("sk_test_none", base_addresses={"api": url}, max_network_retries=0, http_client=http)
    client.v1.customers.create()


def with_litellm(url, timeout=60, model="openai/demo"):
    messages = [{"role": "user", "content": "Hi"}]
    litellm.completion(model, messages, api_base=url, api_key="none", timeout=timeout, max_retries=0)


def with_litellm_gemini(url, timeout=60):
    with_litellm(url, timeout, "gemini/demo")


def named(status, name, **reply):
    return {"status": status, "json": {"__type": f"com.amazonaws.dynamodb.v20120810#{name}", "message": "No"}, **reply}


def coded(status, code, **reply):
    return {"status": status, "json": {"error": {"type": "invalid_request_error", "code": code}}, **reply}


@pytest.mark.parametrize("call", [with_dynamodb, with_stripe, with_litellm, with_litellm_gemini])
@pytest.mark.parametrize("fault", ["hang", "reset", "close"])
def test_a_lost_reply_is_unknown(faults_server, call, fault):
    assert kind_of(call, faults_server.script({"fault": fault}).url, 0.5 if fault == "hang" else 60) == "unknown"


@pytest.mark.parametrize("call", [with_dynamodb, with_stripe])
def test_a_dead_port_is_refused(faults_server, call):
    assert kind_of(call, faults_server.dead_url()) == "refused"


@pytest.mark.parametrize(
    ("call", "reply", "kind"),
    [
        (with_dynamodb, named(400, "ProvisionedThroughputExceededException"), "throttled"),
        (with_dynamodb, named(400, "ValidationException"), "permanent"),
        (with_dynamodb, named(500, "InternalServerError"), "unknown"),
        (with_stripe, coded(429, "rate_limit"), "unknown"),
        (with_stripe, coded(409, "idempotency_key_in_use"), "unknown"),
        (with_stripe, coded(500, None), "unknown"),
        (with_stripe, coded(500, None, headers={"stripe-should-retry": "false"}), "permanent"),
        (with_stripe, coded(402, "card_declined"), "permanent"),
        (with_litellm, {"openai": "no-credit"}, "quota"),
        (with_litellm, {"openai": "rate-limit"}, "throttled"),
        (with_litellm_gemini, {"gemini": "minute"}, "throttled"),
        (with_litellm_gemini, {"gemini": "overloaded"}, "refused"),
    ],
)
def test_a_reply_has_its_kind(faults_server, call, reply, kind):
    assert kind_of(call, faults_server.script(reply).url) == kind


@pytest.mark.parametrize(
    ("call", "reply"),
    [
        (with_dynamodb, named(400, "ThrottlingException", headers={"x-amz-retry-after": "7000"})),
        (with_litellm, {"openai": "rate-limit", "waitMs": 7000}),
        (with_litellm_gemini, {"gemini": "minute", "waitMs": 7000}),
    ],
)
def test_a_servers_wait_is_found(faults_server, call, reply):
    assert failure_of(call, faults_server.script(reply).url) == Failure("throttled", retry_after=7)


@pytest.mark.parametrize(
    "call",
    [
        lambda url: aws("dynamodb", url, attempts=2).list_tables(),
        lambda url: openai.OpenAI(base_url=url, api_key="none", max_retries=1).models.list(),
        lambda url: anthropic.Anthropic(base_url=url, api_key="none", max_retries=1).models.list(),
    ],
    ids=["boto3", "openai", "anthropic"],
)
def test_a_limit_that_a_librarys_own_second_try_meets_is_in_doubt(faults_server, call):
    script = faults_server.script({"fault": "reset"}, named(429, "ThrottlingException"))
    assert (kind_of(call, script.url), script.count) == ("unknown", 2)


def test_geminis_daily_quota_lasts_until_midnight_through_litellm(faults_server):
    check_daily_quota(with_litellm_gemini, faults_server.script({"gemini": "daily"}).url)


def test_s3_names_its_throttle_in_xml(faults_server):
    script = faults_server.script({"status": 503, "body": "<Error><Code>SlowDown</Code></Error>"})
    assert kind_of(aws("s3", script.url).list_buckets) == "throttled"


def test_anthropics_error_event_is_read_though_its_status_is_200(faults_server):
    script = faults_server.script({"stream": "anthropic", "fail": "error"})
    client = anthropic.Anthropic(base_url=script.url, api_key="none", max_retries=0)
    assert kind_of(list, client.messages.create(model="demo", max_tokens=1, messages=[], stream=True)) == "refused"
