"""The pages, as headless Chromium shows them."""

import random
import shutil
from contextlib import contextmanager

import msgspec
import pytest
from msgspec.structs import replace

import nodeproof
from nodeproof.checks.comm.model import CommEvidence, CommPlan, PairResult, Rank
from nodeproof.checks.health.sources import kernel_log
from nodeproof.fleets.distributions import MOST_CHARTS
from nodeproof.fleets.html import fleet_page
from nodeproof.fleets.model import Distribution, FleetNode, FleetReport
from nodeproof.model.hardware import Host
from nodeproof.model.report import Finding, Report, Result
from nodeproof.model.telemetry import THROTTLE_BITS
from nodeproof.reports import judge, node_page
from support.paths import RECORDED
from support.reports import add_mismatches, healthy, result_of

HOSTILE = "=<b>\"a'</b>&lt;\n</script><img src=x onerror=console.error(1)><a href='#x'>b</a>"
AS_TEXT = HOSTILE.replace("\n", "\\n")


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--no-sandbox"])


@contextmanager
def opened(browser, path, html):
    """Fails if the page logs anything, throws, or asks for anything but itself."""
    path.write_text(html, encoding="utf-8")
    page = browser.new_page(viewport={"width": 1200, "height": 900}, offline=True)
    complaints, requests = [], []
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    yield page
    page.close()
    assert (complaints, requests) == ([], [path.as_uri()])


def draw_all(page):
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.wait_for_selector(".chart:not(.drawn)", state="detached")
    marks = ".point, .js-line, .hm image"
    assert page.locator(".chart").count() == page.locator(f".chart:has({marks})").count() > 0


def spoiled():
    report = nodeproof.load(RECORDED)
    result = result_of(report, "memtest")
    # The mismatches go to the second test listed, and their records say test 2.
    result.evidence.tests.insert(1, result.evidence.tests.pop(2))
    add_mismatches(result, 5)
    return judge(report)


def fleet_of(count, figures, slow=3, name="node{:05}".format):
    """The first few nodes are a fifth slower than the rest."""
    noise = random.Random(1)
    message = "cuda:0 reads its memory at 2400 GB/s, 20% below its peers' 3000 GB/s."
    finding = Finding(code="fleet.slow", severity="warn", message=message, action="Check cooling.")
    nodes = [
        FleetNode(name=name(n), verdict="pass", findings=[], hardware="8 x NVIDIA H100 80GB HBM3")
        for n in range(count)
    ]
    nodes[:slow] = [replace(node, verdict="warn", findings=[finding]) for node in nodes[:slow]]
    groups = [
        Distribution(
            check="memtest",
            measurement="bandwidth",
            unit="GB/s",
            params={"test": test},
            hardware=nodes[0].hardware,
            median=3000.0,
            values=[noise.gauss(2400 if n < slow else 3000, 30) for n in range(count)],
            nodes=list(range(count)),
            outliers=list(range(slow)),
        )
        for test in range(figures)
    ]
    return FleetReport(verdict="warn", nodes=nodes, groups=groups, reports=count)


@pytest.mark.slow
def test_a_failed_node_shows_the_verdict_the_action_and_the_evidence(browser, tmp_path):
    report = spoiled()
    with opened(browser, tmp_path / "node.html", node_page(report)) as page:
        draw_all(page)
        assert page.inner_text("h1") == "FAIL node17 is not fit for work"
        first = page.inner_text("#part1")
        assert "memory.mismatch" in first and "To do:" in first and "serial 0000000000000" in first
        text = page.inner_text("body")
        card = report.devices[0]
        for wanted in (
            *(card.uuid, card.pci_address, "0x100000040", "Where mismatches fell", "Flipped bits"),
            *("Link heat map", "Queue timeline", "Latency", "Bandwidth", "ggttgg", "Temperature"),
        ):
            assert wanted in text
        assert page.locator(".errorbar").count()


def test_sections_appear_only_with_their_data():
    html = node_page(judge(healthy(1)))
    assert "<h2>Memory</h2>" in html and "<h2>Links</h2>" not in html and "<script" not in html
    assert "<h2>What to do</h2>" not in html
    assert "<h2>" not in node_page(Report(verdict="incomplete", host=Host(name="a"), results=[]))
    assert "<h2>" not in fleet_page(FleetReport(verdict="incomplete", nodes=[]))


def test_a_sweep_of_sizes_is_a_curve_for_each_path():
    report = nodeproof.load(RECORDED)
    links = result_of(report, "links", "host")
    (copy,) = links.measurements
    links.measurements += [replace(copy, params=copy.params | {"bytes": n}) for n in (64, 4096)]
    html = node_page(report)
    assert "Bandwidth by size" in html and '"x": [64, 4096]' in html


def test_the_script_is_inlined_once():
    assert node_page(nodeproof.load(RECORDED)).count("* plotly.js v") == 1


@pytest.mark.slow
def test_a_hostile_node_stays_text(browser, tmp_path):
    report = spoiled()
    ranks = [Rank(rank=n, host=HOSTILE, cores="0", machine="m") for n in (0, 1)]
    match = PairResult(rank=0, peer=1, buffer="host", latency_us=1, rates_gb_s=(9, 8), size_bytes=8)
    evidence = CommEvidence(ranks=ranks, matches=[match])
    plan = CommPlan(test="pairs", backend="mpi", sizes=(8,))
    report.results.append(Result(check="comm", device="node17", plan=plan, evidence=evidence))
    encoded = msgspec.json.encode(report)
    for name in (b"node17", b"cuda:0"):
        encoded = encoded.replace(name, msgspec.json.encode(HOSTILE)[1:-1])
    html = node_page(msgspec.json.decode(encoded, type=Report))
    with opened(browser, tmp_path / "node.html", html) as page:
        draw_all(page)
        assert page.inner_text("h1 b") == AS_TEXT and AS_TEXT in page.title()
        assert not page.locator("img, svg a, td b").count()
        ticks = page.locator(".ytick text").all_text_contents()
        assert {f"{name[:12]}…{name[-12:]}" for name in (AS_TEXT, f"{AS_TEXT} #1")} <= set(ticks)
        assert AS_TEXT in page.locator(".legendtext").all_text_contents()


@pytest.mark.slow
def test_a_fleet_names_its_outliers_as_text(browser, tmp_path):
    fleet = fleet_of(30, 1, slow=1, name=lambda n: HOSTILE)
    with opened(browser, tmp_path / "fleet.html", fleet_page(fleet)) as page:
        draw_all(page)
        assert page.inner_text("h1") == "WARN 30 nodes (1 warn, 29 pass)"
        assert AS_TEXT in page.inner_text("#part2") and "20% below" in page.inner_text("#part2")
        page.locator(".scatterlayer .point").hover(force=True)
        assert page.text_content(".hovertext").startswith(AS_TEXT)
        assert not page.locator("img, svg a, td b").count()


def test_hundreds_of_figures_make_a_bounded_number_of_charts():
    html = fleet_page(fleet_of(1000, 400))
    assert len(html.encode()) < 15e6 and html.count('class="chart"') == MOST_CHARTS


@pytest.mark.slow
def test_ten_thousand_bad_nodes_make_a_small_page_that_is_drawn_lazily(browser, tmp_path):
    html = fleet_page(fleet_of(10_000, 40, slow=10_000))
    assert len(html.encode()) < 15e6 and "The worst 500 of 10,000" in html
    with opened(browser, tmp_path / "fleet.html", html) as page:
        assert page.evaluate("typeof Plotly") == "undefined"
        page.locator(".chart").last.scroll_into_view_if_needed()
        page.wait_for_selector("figure:last-of-type .drawn")
        assert page.locator(".drawn").count() < MOST_CHARTS / 2


@pytest.mark.slow
def test_throttling_log_events_and_a_repair_are_shown(browser, tmp_path):
    report = nodeproof.load(RECORDED)
    result_of(report, "burn").telemetry.throttles[3] = THROTTLE_BITS["hardware thermal"]
    (tmp_path / "dmesg").write_text("[ 1.0] NVRM: Xid (PCI:0000:00:06): 48, <b>double bit</b>\n")
    report.health.log = kernel_log.read_file(str(tmp_path / "dmesg"))
    with opened(browser, tmp_path / "node.html", node_page(judge(report))) as page:
        draw_all(page)
        assert (
            "<b>double bit</b>" in page.inner_text("body") and "hardware thermal" in page.content()
        )

    for day, (name, one) in enumerate((("before", spoiled()), ("after", nodeproof.load(RECORDED)))):
        one = replace(one, started=f"2025-01-0{day + 1}T00:00:00.000+00:00")
        (tmp_path / f"{name}.json").write_bytes(msgspec.json.encode(one))
    fleet = nodeproof.fleet(tmp_path)
    with opened(browser, tmp_path / "fleet.html", fleet_page(fleet)) as page:
        assert fleet.verdict == "pass" and fleet.nodes[0].changes[0] in page.inner_text("body")
