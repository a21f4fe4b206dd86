"""What a client with the default policy gets when its request is still in progress."""

import threading
import time

import httpx

import ritenta
from ritenta.idempotency import WsgiIdempotencyMiddleware


class LosingFirstReply(httpx.WSGITransport):
    """Its first request reaches the app, and loses its reply after some seconds."""

    def __init__(self, app, seconds):
        super().__init__(app)
        self.seconds, self.first = seconds, None

    def handle_request(self, request):
        if self.first is not None:
            return super().handle_request(request)
        self.first = threading.Thread(target=super().handle_request, args=[request])
        self.first.start()
        time.sleep(self.seconds)
        raise httpx.ReadError("reset")


def shop(store, seconds):
    def app(_environ, start_response):
        time.sleep(seconds)
        start_response("201 Created", [])
        return [b"paid"]

    return WsgiIdempotencyMiddleware(app, store=store, scope=lambda _: "ann")


def pay(transport, **options):
    client = ritenta.httpx.with_retries(httpx.Client(transport=transport), **options)
    return client.post("http://shop/pay", headers={"idempotency-key": "k"})


def test_the_lost_reply_of_a_charge_of_3_s_arrives_within_a_deadline_of_10_s(store):
    reply = pay(LosingFirstReply(shop(store, 3), 1.5), deadline="10s")
    assert (reply.text, reply.headers["idempotent-replayed"]) == ("paid", "true")


def test_the_client_of_a_dead_worker_gets_its_410(database, store):
    app = shop(store, 0)
    pay(httpx.WSGITransport(app))
    # This is the row that a worker leaves if it dies just after its claim.
    lease_until = int((time.time() + 15) * 1e6)
    database.query("UPDATE ritenta_idempotency SET lease_until = ?, head = NULL, result = NULL", lease_until)
    assert pay(LosingFirstReply(app, 0)).status_code == 410
