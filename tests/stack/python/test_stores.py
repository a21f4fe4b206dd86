"""The errors of redis-py and PyMongo, from real servers."""

import pymongo
import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from verdicts import kind_of


def connect(url, timeout=60):
    return redis.Redis.from_url(url, retry=Retry(NoBackoff(), 0), socket_timeout=timeout)


@pytest.mark.parametrize("word", ["LOADING", "TRYAGAIN", "CLUSTERDOWN", "MASTERDOWN", "BUSY"])
def test_a_refusal_of_redis(redis_server, word):
    assert kind_of(connect(redis_server.url).eval, f"return redis.error_reply('{word} not now')", 0) == "refused"


def test_redis_py(redis_server, faults_server):
    client, dead = connect(redis_server.url), faults_server.dead_url()
    client.set("text", "a")
    assert kind_of(client.lpush, "text", 1) == "permanent"
    assert kind_of(connect(dead.replace("http", "redis")).incr, "n") == "refused"
    assert kind_of(connect(redis_server.url, 0.5).blpop, "empty") == "unknown"
    client.replicaof("127.0.0.1", dead.rpartition(":")[2].strip("/"))
    assert kind_of(client.incr, "n") == "refused"
    assert kind_of(client.pipeline(transaction=False).get("n").incr("n").execute) == "unknown"
    client.replicaof("NO", "ONE")
    assert kind_of(client.pipeline(transaction=False).execute_command("QUIT").incr("n").execute) == "unknown"


def test_a_refusal_that_redis_pys_own_second_try_meets_is_in_doubt(redis_server, faults_server):
    client = redis.Redis.from_url(redis_server.url, retry=Retry(NoBackoff(), 1))
    assert kind_of(client.eval, "return redis.error_reply('LOADING not now')", 0) == "unknown"
    assert kind_of(redis.Redis.from_url(faults_server.dead_url().replace("http", "redis")).incr, "n") == "refused"


def test_pymongo(mongodb_server):
    with pymongo.MongoClient(mongodb_server.url, replicaSet="one", serverSelectionTimeoutMS=100) as early:
        assert kind_of(early.shop.orders.insert_one, {}) == "refused"
    with pymongo.MongoClient(mongodb_server.url, directConnection=True) as direct:
        direct.admin.command("replSetInitiate")
    client = pymongo.MongoClient(mongodb_server.url, replicaSet="one", retryWrites=False)
    orders = client.shop.orders
    orders.insert_one({"_id": 1})
    assert kind_of(orders.insert_one, {"_id": 1}) == "permanent"

    def fail(command, **how):
        data = {"failCommands": [command], **how}
        client.admin.command("configureFailPoint", "failCommand", mode={"times": 2}, data=data)

    with client.start_session() as one, client.start_session() as other:
        one.start_transaction()
        other.start_transaction()
        orders.delete_one({"_id": 1}, session=one)
        assert kind_of(orders.delete_one, {"_id": 1}, session=other) == "refused"
        fail("commitTransaction", closeConnection=True)
        assert kind_of(one.commit_transaction) == "unknown"
    for how in ({"closeConnection": True}, {"errorCode": 10107}):
        fail("insert", **how)
        assert kind_of(orders.insert_one, {}) == "unknown"
    client.close()
