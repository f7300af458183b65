"""The daskclust page of Dask's dashboard, as a browser shows it."""

import time
from urllib.request import urlopen

import numpy as np
import pytest
from distributed import Client

import daskclust
from daskclust import report
from daskclust.errors import DaskclustWarning, InputError
from daskclust.passes.events import BlockDone, Improved, PassStarted, StepFinished, StepPlanned, StepStarted
from daskclust.report import plugin
from daskclust.report.live import dashboard_page, page_address

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)> =1+1 $x$ {{ 7*7 }}"
LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}


def start(**options):
    return Client(processes=False, n_workers=1, threads_per_worker=2, **LOOPBACK, **options)


@pytest.fixture
def client():
    with start() as client:
        yield client


def fetch(client):
    with urlopen(page_address(client)) as reply:
        return reply.read().decode()


def test_the_page_follows_a_run_without_being_reloaded(page):
    def shows(selector, text):
        page.locator(selector, has_text=text).wait_for()

    with start() as client, dashboard_page(client, MARKUP) as sink:
        address = page_address(client)
        page.goto(address)
        for event in (*map(StepPlanned, ["ingest", MARKUP, "predict"]), StepStarted("ingest")):
            sink(event)
        shows("li.running", "ingest")
        for event in (StepFinished("ingest"), StepStarted(MARKUP), PassStarted("kmeans-summarise", 8)):
            sink(event)
        for index in range(3):
            sink(BlockDone("kmeans-summarise", index, 10**6))
            sink(Improved("kmeans-summarise", 30.5 - index))
        shows(".value", "28.5")
        shows(".blocks", "3 / 8")
        assert page.inner_text(".rate")[0].isdigit()
        assert page.inner_text(".left").endswith(" s")
        assert len(page.get_attribute("polyline", "points").split()) == 3
        assert page.locator(".steps li").all_inner_texts() == ["1. ingest", f"2. {MARKUP}", "3. predict"]
        assert page.inner_text("h1") == f"{MARKUP} running"
        assert page.locator("#runs img, #runs script").count() == 0
    assert all(url.startswith(address) for url in page.requested)
    page.locator("#gone").wait_for()
    assert page.inner_text(".value") == "28.5"


def test_a_fit_shows_on_the_page_that_dasks_menu_links_to(client, page, make_store, force_blocks):
    force_blocks(500)
    store = make_store(np.random.default_rng(0).normal(size=(2000, 2)), (500, 2))
    with report.dashboard(title="one fit") as address:
        daskclust.KMeans(5, random_state=0).fit(store)
    page.goto(client.dashboard_link)
    page.click("a[href=daskclust]")
    page.wait_for_url(address)
    assert page.inner_text("h1") == "one fit finished"
    assert page.inner_text(".blocks") == "4 / 4"
    assert float(page.inner_text(".value").replace(",", "")) > 0


def test_the_page_follows_the_dashboards_prefix():
    with start(scheduler_kwargs={"http_prefix": "/user/dask"}) as client, dashboard_page(client, "prefixed"):
        base = page_address(client).removesuffix("/daskclust").removesuffix("/user/dask")
        with urlopen(f"{base}/user/dask/daskclust/runs") as reply:
            assert reply.status == 200


def test_the_page_keeps_the_latest_runs_and_marks_those_that_failed_or_fell_silent(client, monkeypatch):
    for i in range(10):
        with pytest.raises(OSError), dashboard_page(client, f"run-{i}"):
            raise OSError
    html = fetch(client)
    assert html.count('class="state failed"') == 8
    assert "run-1 " not in html
    assert html.index("run-9") < html.index("run-2")
    monkeypatch.setattr(plugin, "_SILENCE", 0)
    with dashboard_page(client, "killed"):
        while "killed" not in (html := fetch(client)):
            time.sleep(0.01)
    assert "stopped reporting" in html


def test_a_page_that_cannot_start_does_not_stop_the_fit(client, monkeypatch, make_store, Q):
    monkeypatch.delattr(client.cluster.scheduler, "http_application")
    with pytest.warns(DaskclustWarning, match="no daskclust page"), report.dashboard(client):
        assert daskclust.KMeans(2, random_state=0).fit(make_store(Q, (4, 2))).cost_ == 16


def test_a_page_that_cannot_be_fed_does_not_stop_the_fit(client, monkeypatch, make_store, Q):
    monkeypatch.setattr(client, "log_event", lambda *_: 1 / 0)
    with report.dashboard(client):
        assert daskclust.KMeans(2, random_state=0).fit(make_store(Q, (4, 2))).cost_ == 16


def test_the_dashboard_needs_a_client():
    with pytest.raises(InputError, match="no Dask client"), report.dashboard():
        pass
