import os

import pytest
import services

# These keep the SDKs from asking any server but a test's own.
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "NO_PROXY": "*"}


def service(name):
    @pytest.fixture(scope="session", name=f"{name}_server")
    def started():
        with services.start(name) as server:
            yield server

    return started


faults, postgres, mysql, mongodb, redis = map(service, ["faults", "postgres", "mysql", "mongodb", "redis"])
