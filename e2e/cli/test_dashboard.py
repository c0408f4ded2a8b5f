"""The dashboard in headless Chromium. PODMUSTER_SCREENSHOTS names a directory to save pictures of it in."""

import http.client
import os
import re
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, urlsplit

import psutil
import pytest
import yaml
from playwright.sync_api import expect, sync_playwright

from e2e.cli.scenes import MARKUP, claim, queue_job, reserve, start_job
from e2e.harness import GPU, consistently, eventually, job, queue
from podmuster.kinds import JOB_QUOTAS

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
    def start_dashboard(*flags, kubeconfig=cluster.kubeconfig):
        command = start("dashboard", "--kubeconfig", kubeconfig, *flags)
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


def screenshot(page, name, whole=False):
    if directory := os.environ.get("PODMUSTER_SCREENSHOTS"):
        page.screenshot(path=f"{directory}/{name}-{page.viewport_size['width']}.png", full_page=whole)


def looks_right(page, name):
    """Nothing sticks out of the window, wide or narrow, and the colours follow the system's."""
    backgrounds = set()
    for width, scheme in ((360, "dark"), (1280, "light")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= width
        backgrounds.add(page.evaluate("() => getComputedStyle(document.body).backgroundColor"))
        screenshot(page, name, whole=True)
    assert len(backgrounds) == 2


def fact(page, label):
    return page.get_by_role("dialog").locator(f'[data-key="{label}"] dd')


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
    expect(lane("next").locator(".forecast")).to_be_visible()
    lane("big").get_by_role("link").click()
    expect(fact(page, "Reserved")).to_have_text(node)
    page.get_by_role("button", name="Close").click()
    # The reservation begins where the job in its way must have ended.
    first, reserved = lane("first").locator(".ahead").bounding_box(), lane("big").locator(".reserved").bounding_box()
    assert reserved["x"] == pytest.approx(first["x"] + first["width"], abs=5)
    looks_right(page, "busy")

    assert all(re.fullmatch(r"\d\d:\d\d", each) for each in page.locator(".axis .track span").all_inner_texts())

    # Afterwards it still shows who was backfilled, and who failed.
    ns.finish(*ns.running("quick"))
    ns.create(job("broken", max_runtime="1m", job_spec={"backoffLimit": 0}, run_for=0, exit_code=1))
    finished = page.locator("#timeline .group", has_text="Finished").locator("li")
    expect(finished).to_have_count(2)  # in either order, since they may end in the same second
    expect(finished.filter(has_text="job-broken")).to_contain_text("Failed")
    expect(finished.filter(has_text="job-quick")).to_contain_text("Backfilled")
    expect(lane("quick").locator(".backfilled")).to_be_visible()
    for word, found in (
        ("backfilled", ["job-broken", "job-quick"]),
        ("FAILED", ["job-broken"]),
        ("Reserved", ["job-big"]),
    ):
        page.get_by_label("Filter jobs").fill(word)
        shown = page.locator("#timeline .name")
        expect(shown).to_have_count(len(found))
        for name in found:
            expect(shown.filter(has_text=f"{ns.name}/{name}")).to_have_count(1)

    # Hours later, Fit still has their lanes.
    page.clock.set_system_time(time.time() + 3 * 3600)
    page.get_by_label("Filter jobs").fill("")
    expect(page.locator("#longest-wait")).to_contain_text("3h")
    expect(lane("quick").locator(".backfilled")).to_be_visible()
    page.get_by_label("Time shown").select_option("1 hour")
    expect(lane("quick")).to_have_count(0)

    dashboard.process.terminate()
    assert dashboard.wait() == 0
    expect(page.locator("#trouble")).to_contain_text("Out of date")


def test_among_200_a_user_finds_their_job_its_place_its_start_and_what_to_do_by_keyboard(page, serve, cluster, ns):
    cluster.add_nodes(1, cpu=1)
    start_job(ns, "first", max_runtime="1h")
    queue_job(ns, "mine-too", max_runtime="1m")
    for number in range(198):
        ns.create(claim(f"other-{number:03}", maxRuntimeSeconds=60))
    queue_job(ns, "mine", reason="BehindOthers", max_runtime="1m")
    url, place = serve().url, 200
    for size in ({"width": 1280, "height": 700}, {"width": 360, "height": 640}):
        page.set_viewport_size(size)
        page.goto(url)
        expect(page.locator("#waiting-count")).to_have_text(str(place))
        page.keyboard.press("Tab")
        page.keyboard.type(f"{ns.name}/mine")
        page.reload()
        row = page.locator("#waiting .rows li").first
        expect(row).to_contain_text(re.compile(rf"^{place} in line{ns.name}/job-mine[^-].*starts in \d+h"))
        expect(row).to_be_in_viewport(ratio=1)
        expect(row.get_by_text(f"{ns.name}/", exact=True)).to_be_visible()
        screenshot(page, "found")

        page.get_by_label("Filter jobs").press("Tab")
        link = row.get_by_role("link")
        expect(link).to_be_focused()
        ns.delete(JOB_QUOTAS, f"other-{200 - place:03}")
        place -= 1
        expect(row).to_contain_text(f"{place} in line")
        expect(link).to_be_focused()

        page.keyboard.press("Enter")
        expect(fact(page, "You could")).to_contain_text("priorityClassName")
        page.keyboard.press("Escape")
        expect(link).to_be_focused()
        expect(page).not_to_have_url(re.compile("job="))

        page.get_by_label("Filter jobs").press("Enter")
        expect(page).to_have_url(re.compile(f"job={ns.name}/job-mine$"))
        page.reload()
        expect(fact(page, "Place")).to_have_text(f"{place} in line")
        expect(fact(page, "Start")).to_contain_text("firm")
        expect(fact(page, "You could")).to_be_in_viewport(ratio=1)
        screenshot(page, "job")
    page.goto(f"{url}#job={quote(MARKUP)}")
    expect(page.get_by_role("dialog")).to_contain_text(f"{MARKUP}CloseThere is no such job")

    # A stuck job comes after the whole line, and is found by its reason.
    queue_job(ns, "huge", cpu=9, reason="TooLarge")
    page.goto(url)
    page.get_by_role("link", name="TooLarge 1").press("Enter")
    expect(page.locator("#waiting .name")).to_have_text([f"{ns.name}/job-huge"])
    expect(page.locator("#waiting")).to_be_focused()

    # A link keeps the focus when its job starts, and so moves to another list.
    page.goto(f"{url}#filter=mine-too")
    page.locator("#waiting").get_by_role("link").focus()
    ns.finish(*ns.running("first"))
    expect(page.locator("#timeline .group", has_text="Running").get_by_role("link")).to_be_focused()


def test_an_admin_sees_who_is_over_their_share_and_the_gpus_of_each_rack(page, serve, cluster, ns, muster):
    for rack in "aab":
        cluster.add_nodes(1, cpu=8, gpus=8, labels={"example.com/rack": rack, "topology.kubernetes.io/zone": "z"})
    for number in range(9):
        cluster.create(queue(f"team-{number}"))
        ns.create(claim(f"small-{number}", unit={"cpu": "100m"}, queue=f"team-{number}"))
    start_job(ns, "train", gpus=3)
    cluster.create(queue("capped", limit={"cpu": 1}))
    ns.create(job("half", 2, queue="capped"))
    page.goto(serve().url)
    expect(page.locator("#waiting")).to_contain_text(re.compile("job-half.*Partly running"))
    expect(page.locator("#waiting-count")).to_have_text("1")
    queue_job(ns, "next", queue="capped", reason="QueueLimit")
    expect(page.locator("#waiting li", has_text="job-next")).to_contain_text(re.compile("^1 in.*within queue capped"))

    # It is the last of eleven, and has 12.5%.
    over = page.locator("#tenants .rows li", has=page.locator(".over"))
    expect(over).to_contain_text(f"{ns.name} namespace 13% / 9%")
    assert muster.rows("queues")[-1]["SHARE"] == "13%"
    expect(page.locator("#tenants .rows li")).to_have_count(9)

    expect(page.locator("#nodes h2")).to_have_text("Nodes by rack")
    expect(page.locator("#nodes .domain h3")).to_have_text(
        [re.compile(r"a \d+ of 16 GPUs free"), re.compile("b . of 8")]
    )
    expect(page.locator("#nodes .node", has_text="3 used")).to_contain_text("8 GPUs: 3 used, 5 free")
    looks_right(page, "admin")
    page.get_by_label("Group nodes by").press("ArrowUp")
    expect(page.locator("#nodes .domain h3")).to_have_text(["z 21 of 24 GPUs free"])
    expect(page.get_by_label("Group nodes by")).to_be_focused()
    page.get_by_label("Filter jobs").fill("team-8")
    expect(page.locator("#tenants .label")).to_have_text(["team-8 queue, weight 1"])


def test_an_admin_sees_the_tree_of_teams_and_their_usage_by_day(page, serve, cluster, ns):
    cluster.add_nodes(1, cpu=8, gpus=8)
    cluster.create(queue("science"))
    cluster.create(queue("vision", parent="science", guarantee={GPU: 2}, namespaces=[ns.name]))
    cluster.create(queue("speech", parent="science", paused=True))
    cluster.create(queue("other"))
    start_job(ns, "train", gpus=3, preemptible="true")
    page.goto(serve().url)
    teams = page.locator("#tenants .rows li")
    expect(teams).to_contain_text(["other", "science", re.compile("speech.*Paused"), "2 gpu · borrows 1 gpu"])
    expect(teams.nth(1)).to_contain_text("borrows 1 gpu")
    assert teams.nth(3).bounding_box()["x"] > teams.nth(1).bounding_box()["x"]

    used = page.locator('#usage [data-key="queue/vision"]')
    expect(used.locator(".days i").last).to_be_visible()
    expect(used.locator(".days i").first).not_to_be_visible()
    expect(page.get_by_label("Resource")).to_have_value(GPU)
    looks_right(page, "teams")
    page.get_by_label("Filter jobs").fill("vision")
    expect(teams).to_contain_text(["science", "vision"])
    expect(teams).to_have_count(2)
    page.get_by_label("Filter jobs").fill("science")
    expect(teams).to_contain_text(["science", "speech", "vision"])
    expect(page.locator("#timeline .name")).to_have_text([f"{ns.name}/job-train"])
    expect(used).to_be_visible()


def test_the_page_is_not_live_while_the_controller_hangs_or_the_credentials_have_expired(
    page, serve, cluster, podmuster, ns, tmp_path
):
    queue_job(ns, "train", reason="TooLarge")
    config = yaml.safe_load(Path(cluster.kubeconfig).read_text())
    user, token_file = config["users"][0]["user"], tmp_path / "token"
    token_file.write_text(token := user.pop("token"))
    user["tokenFile"] = str(token_file)
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    page.set_viewport_size({"width": 360, "height": 400})
    page.goto(serve(kubeconfig=tmp_path / "config").url)
    status, banner = page.locator("#link"), page.locator("#trouble")
    expect(status).to_have_text("Live")

    token_file.write_text("expired")
    expect(banner).to_contain_text("no longer accepts your credentials")
    token_file.write_text(token)
    expect(status).to_have_text("Live")

    podmuster.controller.freeze()
    expect(banner).to_contain_text("the controller has stopped")
    expect(status).to_have_text("Out of date")
    page.locator("#tenants").scroll_into_view_if_needed()
    assert page.evaluate("() => scrollY") > 0
    expect(banner).to_be_in_viewport(ratio=1)
    screenshot(page, "stale")
    consistently(page.locator("#longest-wait").inner_text, page.locator("#longest-wait").inner_text(), seconds=2.5)
    podmuster.controller.thaw()
    expect(status).to_have_text("Live")


def test_an_unknown_namespace_is_named_in_the_terminal_and_on_the_page(page, serve):
    dashboard = serve("-n", "absent")
    assert "the namespace absent does not exist" in dashboard.output
    page.goto(dashboard.url)
    expect(page.get_by_text("the namespace absent does not exist")).to_be_in_viewport()


@pytest.mark.no_controller
def test_a_user_of_one_namespace_sees_its_thousand_jobs_a_few_at_a_time(page, serve, cluster, ns, as_viewer):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(ns.create, (claim(f"sweep-{number:04}") for number in range(1000))))
    cluster.namespace().create(claim("secret"))
    page.goto(serve("-n", ns.name, as_viewer).url)
    expect(page.locator("#waiting-count")).to_have_text("1000")
    expect(page.locator("#notes")).to_contain_text("You may not list Queues")
    rows = page.locator("#waiting .rows li")
    expect(rows).to_have_count(6)
    expect(page.locator("#link")).to_have_text("Connected")
    looks_right(page, "thousand")
    page.get_by_role("button", name="Show 200 more of 994").click()
    expect(rows).to_have_count(206)
    page.get_by_label("Filter jobs").fill("SWEEP 0999")
    expect(rows).to_have_count(1)
    with page.expect_response(lambda response: response.status == 304):
        page.get_by_label("Filter jobs").fill("secret")
    expect(page.locator(".empty")).to_have_text("Nothing matches the filter.")


def test_the_page_and_the_watches_outlast_an_outage_and_tell_of_it(page, serve, start, plane, ns):
    ns.create(claim("mine"))
    flags = ["-w", "-n", ns.name, "--kubeconfig", plane.kubeconfig]
    watches = [start("jobs", *flags), start("explain", "mine", *flags)]

    def all_say(text):
        eventually(lambda: [watch.output for watch in watches], lambda outputs: all(text in each for each in outputs))

    all_say("mine")
    page.goto(serve().url)
    expect(page.locator("#waiting-count")).to_have_text("1")
    plane.api_server.signal_group(signal.SIGSTOP)
    expect(page.locator("#trouble")).to_contain_text("cannot reach the cluster")
    plane.api_server.kill()
    expect(page.locator("#trouble")).to_have_text(re.compile(r"cannot reach the cluster at https://[\d.:]+\.$"))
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
