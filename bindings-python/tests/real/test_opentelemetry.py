import pytest
from opentelemetry import metrics
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from scripted import Flaky

import ritenta
from ritenta.opentelemetry import with_telemetry


@pytest.mark.usefixtures("virtual_clock")
def test_runs_become_span_events_and_metrics_and_own_hooks_still_run():
    own = []
    retrier = ritenta.retry(on=OSError, **with_telemetry(name="job", delays=[30, 120], on_retry=own.append))

    reader, spans, tracing = InMemoryMetricReader(), InMemorySpanExporter(), TracerProvider()
    metrics.set_meter_provider(MeterProvider([reader]))
    tracing.add_span_processor(SimpleSpanProcessor(spans))
    with tracing.get_tracer("test").start_as_current_span("request"):
        retrier.call(Flaky("at once"))
        retrier.call(Flaky(ConnectionRefusedError, "recovered"))
        with pytest.raises(ConnectionError):
            retrier.call(Flaky(ConnectionRefusedError("password=hunter2")))

    [span] = spans.get_finished_spans()
    assert [event.name for event in span.events] == ["ritenta.retry"] * 3 + ["ritenta.give_up"]
    assert dict(span.events[2].attributes) == {
        "ritenta.name": "job",
        "ritenta.failure.kind": "refused",
        "ritenta.wait.source": "backoff",
        "ritenta.run_id": own[2].run_id,
        "ritenta.attempt": 2,
        "ritenta.wait.duration": 120,
        "error.type": "ConnectionRefusedError",
    }
    assert "hunter2" not in span.to_json()

    [scope] = reader.get_metrics_data().resource_metrics[0].scope_metrics
    points = {metric.name: metric.data.data_points for metric in scope.metrics}
    attempts = {point.attributes["ritenta.outcome"]: point.value for point in points["ritenta.attempts"]}
    assert attempts == {"success": 2, "failure": 4}
    assert [point.value for point in points["ritenta.waits"]] == [3]
    assert [point.sum for point in points["ritenta.wait.duration"]] == [180]
    assert [(each.attributes["ritenta.stop.reason"], each.value) for each in points["ritenta.stops"]] == [
        ("attempts", 1)
    ]

    paced = ritenta.retry(on=OSError, **with_telemetry(pacer=ritenta.Pacer(limits={"requests": "1/m"})))
    for _ in range(2):
        paced.call(Flaky("served"))
    [scope] = reader.get_metrics_data().resource_metrics[0].scope_metrics
    [waits] = [metric.data.data_points for metric in scope.metrics if metric.name == "ritenta.waits"]
    assert {point.attributes["ritenta.wait.source"]: point.value for point in waits} == {"backoff": 3, "pacer": 1}
