"""`podmuster webhook` as a process on loopback. Its "cluster" is a port that accepts connections and never answers."""

import http.client
import json
import os
import signal
import socket
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import pytest
from prometheus_client.parser import text_string_to_metric_families

from podmuster import keys
from podmuster.certs.issue import issue
from podmuster.sandbox.processes import LOOPBACK, Supervisor, wait_for
from podmuster.webhook.reviews import LARGEST_REVIEW
from podmuster.webhook.server import MOST_CONNECTIONS
from podmuster.webhook.worker import MOST_BUFFERED
from tests.webhook.builders import job_pod, pod, review

BODY = json.dumps(review(job_pod(index=1))).encode()
PATIENCE = 30


def head(length):
    return f"POST /mutate/pods HTTP/1.1\r\nHost: webhook\r\nContent-Length: {length}\r\n\r\n".encode()


class Served:
    def __init__(self, supervisor, cluster_port, flags):
        self.directory, self.port, self.metrics_port = (
            supervisor.directory,
            supervisor.free_port(),
            supervisor.free_port(),
        )
        kubeconfig = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": f"http://{LOOPBACK}:{cluster_port}"}}],
            "users": [{"name": "u", "user": {}}],
        }
        (self.directory / "kubeconfig").write_text(json.dumps(kubeconfig))
        self.command = [sys.executable, "-m", "podmuster", "webhook", f"--kubeconfig={self.directory / 'kubeconfig'}"]
        self.command += [f"--cert-dir={self.directory}", f"--port={self.port}", f"--metrics-port={self.metrics_port}"]
        self.supervisor = supervisor
        self.process = supervisor.start("webhook", [*self.command, *flags])
        self.process.wait_for("the ready line", lambda: '"ready"' in self.process.tail())

    def install(self, issued):
        (self.directory / "tls.crt").write_bytes(issued.certificate)
        (self.directory / "tls.key").write_bytes(issued.key)
        self.trust = ssl.create_default_context(cadata=issued.ca.decode())

    def connect(self):
        return closing(http.client.HTTPSConnection(LOOPBACK, self.port, context=self.trust, timeout=PATIENCE))

    def tcp(self):
        return socket.create_connection((LOOPBACK, self.port), PATIENCE)

    def tls(self):
        return self.trust.wrap_socket(self.tcp(), server_hostname=LOOPBACK)

    def ask(self, body=BODY, method="POST", path="/mutate/pods"):
        with self.connect() as connection:
            return exchange(connection, body, method, path)

    def plain(self, method, path):
        with closing(http.client.HTTPConnection(LOOPBACK, self.metrics_port, timeout=PATIENCE)) as connection:
            return exchange(connection, None, method, path)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.plain("GET", "/metrics").text)
        (value,) = [s.value for family in families for s in family.samples if (s.name, s.labels) == (name, labels)]
        return value


def exchange(connection, body=BODY, method="POST", path="/mutate/pods"):
    connection.request(method, path, body)
    response = connection.getresponse()
    response.text = response.read().decode()
    return response


def status_from(sock):
    with http.client.HTTPResponse(sock) as response:
        response.begin()
        response.read()
        return response.status


@contextmanager
def serving(*flags):
    with Supervisor() as supervisor, socket.create_server((LOOPBACK, 0)) as silent_cluster:
        served = Served(supervisor, silent_cluster.getsockname()[1], flags)
        served.install(issue([LOOPBACK]))
        yield served


@pytest.fixture(scope="module")
def served():
    with serving() as served:
        yield served
        lines = [json.loads(line) for line in served.process.log.read_text().splitlines()]
        assert [line for line in lines if line["level"] == "error"] == []


def test_each_port_serves_only_its_own_routes(served):
    paths = ("/healthz", "/readyz", "/metrics", "/mutate/pods")
    assert [served.ask(None, "GET", path).status for path in paths] == [200, 200, 404, 405]
    assert [served.plain("GET", path).status for path in paths] == [200, 404, 200, 404]


def test_a_connection_serves_many_reviews_malformed_ones_among_them(served):
    with served.connect() as connection:
        exchange(connection)
        first = connection.sock
        statuses = [exchange(connection, body).status for body in (b"{", BODY, b"[" * 100_000, b"", BODY)]
        assert (statuses, connection.sock) == ([400, 200, 400, 400, 200], first)


def test_a_review_may_arrive_in_pieces_or_right_behind_another(served):
    request = head(len(BODY)) + BODY
    with served.tls() as sock:
        for start in range(0, len(request), 7):
            sock.sendall(request[start : start + 7])
        assert status_from(sock) == 200
        sock.sendall(request + request.replace(b"Host:", b"Connection: close\r\nHost:"))
        with sock.makefile("rb") as answers:
            assert answers.read().count(b"HTTP/1.1 200") == 2


def test_the_largest_review_is_answered_and_a_larger_one_refused_from_its_head(served):
    assert served.ask(BODY.ljust(LARGEST_REVIEW)).status == 200
    refused = served.ask(BODY.ljust(LARGEST_REVIEW + 1))
    assert (refused.status, refused.text) == (413, "a review has at most 8 MiB\n")
    with served.tls() as sock:
        sock.sendall(head(10**15))
        assert status_from(sock) == 413


@pytest.mark.parametrize(
    "sent",
    [
        b"POST /mutate/pods HTTP/1.1\r\nHost: webhook\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
        b"POST /mutate/pods HTTP/1.1\r\nHost: webhook\r\nPadding: " + b"x" * 20_000,
        b"POST /mutate/pods HTTP/1.1\r\n" + b"Padding: xxxxxxxxxx\r\n" * 2000,
        b"hello\r\n\r\n",
        head(-1),
        head("9" * 5000),
    ],
    ids=["chunked", "long header", "many headers", "not HTTP", "negative length", "endless length"],
)
def test_bad_http_gets_a_4xx(served, sent):
    with served.tls() as sock:
        sock.sendall(sent)
        assert 400 <= status_from(sock) < 500


def test_slow_and_idle_clients_do_not_starve_reviews(served):
    with ExitStack() as stack, served.connect() as established:
        exchange(established)
        oldest = stack.enter_context(served.tcp())
        for _ in range(70):
            stack.enter_context(served.tls()).sendall(head(5000) + b"{")
            stack.enter_context(served.tcp()).sendall(b"\x16\x03")
        assert served.ask().status == 200

        for _ in range(MOST_CONNECTIONS - 140):
            stack.enter_context(served.tcp())
        assert served.ask().status == 200
        assert exchange(established).status == 200
        oldest.setblocking(False)
        assert oldest.recv(1) == b""


def test_unfinished_bodies_cannot_fill_the_memory(served):
    almost = BODY.ljust(LARGEST_REVIEW - 1)
    room = MOST_BUFFERED // LARGEST_REVIEW
    with ExitStack() as stack:
        senders = [stack.enter_context(served.tls()) for _ in range(2 * room)]
        for sock in senders:
            with suppress(OSError):
                sock.sendall(head(LARGEST_REVIEW) + almost)
        assert served.ask().status == 200
        answered = []
        for sock in senders:
            with suppress(OSError):
                sock.sendall(b" ")
                answered.append(status_from(sock))
    assert set(answered) == {200}
    assert len(answered) <= room + 1


def test_the_last_good_certificate_serves_until_a_whole_new_pair_is_there(served):
    old_trust, new = served.trust, issue([LOOPBACK])
    with served.connect() as established:
        exchange(established)
        (served.directory / "tls.crt").write_bytes(new.certificate)
        assert served.ask().status == 200
        (served.directory / "tls.key").unlink()
        assert served.ask().status == 200
        served.install(new)
        assert served.ask().status == 200
        assert exchange(established).status == 200
    with served.tcp() as sock, pytest.raises(ssl.SSLCertVerificationError):
        old_trust.wrap_socket(sock, server_hostname=LOOPBACK)


def test_a_taken_port_is_a_plain_error(served):
    second = served.supervisor.start("second", served.command)
    wait_for("the second webhook to end", lambda: not second.running)
    assert second.exit_code == 1
    assert second.tail().startswith(f"Error: cannot listen on {LOOPBACK} port {served.port}: ")


def test_a_stalled_request_is_dropped_but_a_connection_not_yet_used_is_kept(served):
    with served.tls() as spare, served.tls() as stalled:
        stalled.sendall(head(len(BODY)) + BODY[:10])
        assert stalled.recv(1) == b""
        spare.sendall(head(len(BODY)) + BODY)
        assert status_from(spare) == 200


def test_pods_are_admitted_when_the_cluster_hangs(served):
    body = json.dumps(review(pod({keys.GROUP: "g"})))
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(served.ask, [body] * 4))
    assert [json.loads(answer.text)["response"]["patchType"] for answer in answers] == ["JSONPatch"] * 4
    assert served.metric("podmuster_webhook_podgroup_errors_total") >= 1


def test_metrics_add_up_across_workers_and_outlive_them():
    refused = json.dumps(review(job_pod({keys.INDEX: "maybe"})))
    bodies = {"patched": BODY, "allowed": json.dumps(review(pod())), "refused": refused, "malformed": "{"}
    with serving("--workers=2") as served, ThreadPoolExecutor(8) as pool:
        list(pool.map(served.ask, [*bodies.values()] * 10))
        with served.connect() as old:
            exchange(old, None, "GET", "/healthz")
            os.kill(served.process.pid, signal.SIGHUP)
            wait_for("the workers to be replaced", lambda: exchange(old, None, "GET", "/healthz").will_close)
        list(pool.map(served.ask, [*bodies.values()] * 10))
        for outcome in bodies:
            assert served.metric("podmuster_webhook_reviews_total", route="/mutate/pods", outcome=outcome) == 20
        assert served.metric("podmuster_webhook_request_seconds_count", route="/mutate/pods") == 60
        assert list(served.directory.glob("podmuster-metrics-*"))
        served.process.stop()
        assert not list(served.directory.glob("podmuster-metrics-*"))


def test_sigterm_fails_no_request():
    with serving("--shutdown-delay=2s") as served, served.connect() as busy, served.tls() as halfway:
        halfway.sendall(head(len(BODY)) + BODY[:10])
        served.tcp().close()  # what a TCP probe does
        assert exchange(busy).getheader("Connection") == "keep-alive"
        with ThreadPoolExecutor(1) as pool:
            stopped = pool.submit(served.process.stop)
            wait_for("an answer that closes", lambda: exchange(busy).getheader("Connection") == "close")
            assert served.ask().status == 200

            def refuses_connections():
                with suppress(ConnectionError):
                    return served.tcp().close()
                return True

            wait_for("the port to close", refuses_connections)
            halfway.sendall(BODY[10:])
            assert status_from(halfway) == 200
            stopped.result()
        assert served.process.exit_code == 0
