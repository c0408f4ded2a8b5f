"""The dashboard in headless Chromium. PODMUSTER_SCREENSHOTS names a directory to save pictures of it in."""

import http.client
import os
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from e2e.cli.scenes import MARKUP, claim, queue_job, reserve, start_job
from e2e.harness import eventually, queue

BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")

expect.set_options(timeout=45_000)


@pytest.fixture(scope="module")
def browser(plane):
    """After `plane`, whose downloads cannot run inside Playwright's event loop."""
    path = os.environ.get("PODMUSTER_CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        pytest.skip("the dashboard's page needs Chromium or Chrome: put it on PATH, or name it in PODMUSTER_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def serve(cluster, start):
    def start_dashboard(*flags):
        command = start("dashboard", "--kubeconfig", cluster.kubeconfig, *flags)
        command.wait_until_ready()
        command.url = re.search(r"http://\S+", command.output)[0]
        return command

    return start_dashboard


@pytest.fixture
def page(browser):
    """Fails the test on an error of a script, a breach of the content policy, or a request to another server."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    faults, servers = [], set()
    page.on("pageerror", faults.append)
    page.on("console", lambda said: "net::ERR_" in said.text or faults.append(said.text))
    page.on("request", lambda request: servers.add(urlsplit(request.url).netloc))
    yield page
    assert (faults, servers) == ([], {urlsplit(page.url).netloc})
    page.close()


def looks_right(page, name):
    """Nothing sticks out of the window, wide or narrow, and the colours follow the system's."""
    backgrounds = set()
    for width, scheme in ((360, "dark"), (1280, "light")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= width
        backgrounds.add(page.evaluate("() => getComputedStyle(document.body).backgroundColor"))
        if directory := os.environ.get("PODMUSTER_SCREENSHOTS"):
            page.screenshot(path=f"{directory}/{name}-{width}.png", full_page=True)
    assert len(backgrounds) == 2


def test_the_page_follows_the_cluster_from_empty_to_busy(page, serve, cluster, podmuster, ns):
    dashboard = serve()
    page.goto(dashboard.url)
    expect(page.locator("#link")).to_have_text("Live")
    expect(page.locator("#waiting .empty")).to_have_text("No job waits.")
    expect(page.locator("#timeline .empty")).to_contain_text("No job runs.")
    looks_right(page, "empty")

    lab = cluster.namespace("lab")
    cluster.create(queue("research", weight=3, namespaces=[lab.name]))
    node = reserve(cluster, podmuster, ns)
    start_job(ns, "quick", max_runtime="3m")
    queue_job(lab, "next", cpu=2)
    lab.create(claim("a-long-name-" * 5 + "end", unit={MARKUP: 1}))

    expect(page.locator("#waiting .name")).to_contain_text(["job-big", "job-next", "a-long-name"])
    big, _, odd = page.locator("#waiting .rows li").all()
    expect(big).to_contain_text(re.compile(r"NoRoom.*Reserved.*needs 4 cpu for 2 pods.*in \d+m"))
    expect(odd.locator(".message")).to_contain_text(MARKUP)
    assert page.locator("main img").count() == 0
    expect(page.locator("#totals dd")).to_contain_text(["2", "3", "1", "s"])

    expect(page.locator("#tenants .figures")).to_have_text(["0% / 75%", "75% / 25%"])
    meter, over = (page.locator(f"#tenants li:last-child .meter{part}").bounding_box() for part in ("", " .over"))
    assert (over["x"] - meter["x"]) / meter["width"] == pytest.approx(0.25, abs=0.01)
    assert over["width"] / meter["width"] == pytest.approx(0.5, abs=0.01)

    def lane(name):
        return page.locator("#timeline .rows li", has_text=f"job-{name}")

    expect(lane("quick").locator(".backfilled").first).to_be_visible()
    expect(lane("big").locator(".track")).to_have_attribute("title", re.compile(f"reserved on {node}"))
    # The reservation begins where the job in its way must have ended.
    first, reserved = lane("first").locator(".declared").bounding_box(), lane("big").locator(".reserved").bounding_box()
    assert reserved["x"] == pytest.approx(first["x"] + first["width"], abs=5)
    looks_right(page, "busy")

    ns.finish(*ns.running("quick"))
    expect(lane("quick").locator(".ended")).to_be_visible()
    dashboard.process.terminate()
    assert dashboard.wait() == 0
    expect(page.locator("#trouble")).to_contain_text("Out of date")


@pytest.mark.no_controller
def test_a_user_of_one_namespace_sees_its_thousand_jobs_a_few_at_a_time(page, serve, cluster, ns, as_viewer):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(ns.create, (claim(f"sweep-{number:04}") for number in range(1000))))
    cluster.namespace().create(claim("secret"))
    page.goto(serve("-n", ns.name, as_viewer).url)
    expect(page.locator("#waiting-count")).to_have_text("1000")
    expect(page.locator("#notes")).to_contain_text("You may not list Queues")
    rows = page.locator("#waiting .rows li")
    expect(rows).to_have_count(50)
    looks_right(page, "thousand")
    page.get_by_role("button", name="Show 200 more of 950").click()
    expect(rows).to_have_count(250)
    page.get_by_label("Filter jobs").fill("SWEEP 0999")
    expect(rows).to_have_count(1)
    with page.expect_response(lambda response: response.status == 304):
        page.get_by_label("Filter jobs").fill("secret")
    expect(page.locator("#waiting .empty")).to_have_text("Nothing here matches the filter.")


def test_the_page_and_the_watches_outlast_an_outage_and_tell_of_it(page, serve, start, plane, ns):
    ns.create(claim("mine"))
    flags = ["-w", "-n", ns.name, "--kubeconfig", plane.kubeconfig]
    watches = [start("jobs", *flags), start("explain", "mine", *flags)]

    def all_say(text):
        eventually(lambda: [watch.output for watch in watches], lambda outputs: all(text in each for each in outputs))

    all_say("mine")
    page.goto(serve().url)
    expect(page.locator("#waiting-count")).to_have_text("1")
    plane.api_server.kill()
    expect(page.locator("#trouble")).to_contain_text("cannot reach the cluster")
    expect(page.locator("#waiting-count")).to_have_text("1")
    all_say("Trying again.")
    plane.start_api_server()
    all_say("The cluster answers again.")
    ns.create(claim("another"))
    expect(page.locator("#waiting-count")).to_have_text("2")
    expect(page.locator("#link")).to_have_text("Live")


def test_the_server_only_reads_and_only_for_this_machine(serve, cluster, start):
    dashboard = serve()
    port = urlsplit(dashboard.url).port

    def ask(path, method="GET", host=f"127.0.0.1:{port}"):
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            connection.request(method, path, headers={"Host": host})
            with connection.getresponse() as response:
                return response

    sockets = psutil.Process(dashboard.process.pid).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert ask("/").headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
    assert ask("/data.json", host="localhost:8000").status == 200
    for host in ("rebound.example", f"localhost.example:{port}", "127.0.0.1.example", ""):
        assert (ask("/", host=host).status, ask("/data.json", host=host).status) == (403, 403)
    assert [ask("/data.json", method).status for method in ("POST", "PUT", "DELETE")] == [405] * 3
    assert [ask(path).status for path in ("/server.py", "/../kube.py", "/api/v1/pods")] == [404] * 3

    with socket.create_server(("127.0.0.1", 0)) as taken:
        second = start("dashboard", "--kubeconfig", cluster.kubeconfig, "--port", taken.getsockname()[1])
        assert second.wait() == 1
        assert "is taken" in second.output
