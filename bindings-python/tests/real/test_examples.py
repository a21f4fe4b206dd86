import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from databases import Database

from ritenta.idempotency import StoreUnavailable

EXAMPLES = Path(__file__).parents[3] / "examples/python"
NIGHTLY_PAGE = EXAMPLES.parents[1] / "docs/jobs/nightly.md"


@pytest.fixture
def nightly(tmp_path):
    [code] = re.findall(r"^# nightly\.py.*?(?=^```)", NIGHTLY_PAGE.read_text("utf-8"), re.M | re.S)
    (program := tmp_path / "nightly.py").write_text(code)
    return program


def start(example, **environment):
    command = [sys.executable, EXAMPLES / example]
    return subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True)


def test_the_gemini_example_waits_as_asked_and_gives_up_on_a_daily_quota(faults):
    script = faults.script({"gemini": "minute", "waitMs": 600}, {"gemini": "ok"}, {"gemini": "daily"})
    for expected in ("Hello from the stand-in.", "giving up: quota"):
        assert expected in start("gemini.py", GEMINI_BASE_URL=script.url, GEMINI_API_KEY="test").communicate()[0]
    assert (script.count, script.early) == (3, 0)


def test_the_nightly_job_waits_30_and_120_seconds_logs_only_names_and_raises(
    nightly, faults, virtual_clock, monkeypatch, capsys
):
    monkeypatch.setenv("DATABASE_URL", faults.dead_url().replace("http://", "postgresql://user:hunter2@"))
    with pytest.raises(StoreUnavailable):
        runpy.run_path(str(nightly), run_name="__main__")
    assert virtual_clock.waits == [30, 120]
    assert capsys.readouterr().out.splitlines() == [
        f"attempt {number} failed: StoreUnavailable" for number in (1, 2, 3)
    ]


@pytest.mark.parametrize(("error", "attempts"), [("deadlock_detected", 3), ("undefined_column", 1)])
def test_a_nightly_job_that_keeps_failing_has_one_run_and_one_alarm_across_three_instances(
    nightly, postgres, tmp_path, error, attempts
):
    database = Database.create("postgres", tmp_path, lambda: postgres)
    database.query(
        f"""CREATE TABLE sessions (expires_at timestamptz); CREATE SEQUENCE attempts;
        CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM nextval(''attempts''); RAISE {error}; END';
        CREATE TRIGGER failing BEFORE DELETE ON sessions EXECUTE FUNCTION fail()"""
    )
    nightly.write_text(nightly.read_text().replace("[30, 120]", "[1, 1]"))
    instances = [start(nightly, DATABASE_URL=database.address) for _ in range(3)]
    output = "".join(instance.communicate()[0] for instance in instances)
    assert database.query("SELECT last_value FROM attempts") == [(attempts,)]
    assert (sorted(instance.returncode for instance in instances), output.count(": the job failed")) == ([0, 0, 1], 3)


def test_a_nightly_job_that_outlasts_its_lease_runs_once_across_three_instances_with_no_false_alarm(
    nightly, postgres, tmp_path
):
    database = Database.create("postgres", tmp_path, lambda: postgres)
    database.query(
        "CREATE TABLE sessions AS SELECT now() + i * interval '1 day' AS expires_at FROM generate_series(-4, 3) i"
    )
    database.query(
        """CREATE FUNCTION slowly() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(17); RETURN NULL; END';
        CREATE TRIGGER slow AFTER DELETE ON sessions EXECUTE FUNCTION slowly()"""
    )
    instances = [start(nightly, DATABASE_URL=database.address) for _ in range(3)]
    output = "".join(instance.communicate()[0] for instance in instances)
    assert (output.count("purged"), output.count("5 sessions are gone"), output.count("failed")) == (1, 3, 0)
