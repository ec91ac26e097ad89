import re
import shutil
import signal
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser(tmp_path):
    lines = [f"a,{HOSTILE},kind", *(f"{n * 0.7},{n % 7 * 0.3},{HOSTILE if n > 20 else 'b'}" for n in range(40))]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    command = [sys.executable, "-m", "lamella", "play", "--port", "0", "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    expect.set_options(timeout=30_000)
    with subprocess.Popen(command, **pipes) as server, sync_playwright() as playwright:
        try:
            address = server.stdout.readline().strip()
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/", address)
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            tab, surprises = browser.new_page(viewport={"width": 1280, "height": 680}), []
            for event in ("dialog", "pageerror"):
                tab.on(event, lambda happened: surprises.append(happened))
            tab.on("request", lambda request: request.url.startswith(address) or surprises.append(request.url))
            tab.goto(address)
            status = tab.locator("#status")
            expect(status).to_have_text("Epoch 0 of 500")
            for key in ("Tab", "Tab", "Enter"):  # Play comes first, and then Step.
                tab.keyboard.press(key)
            expect(status).to_contain_text("Epoch 1 of")
            assert tab.evaluate("document.documentElement.scrollHeight <= innerHeight")

            tab.select_option("#lessons", "exploding")
            expect(status).to_contain_text("Diverged")
            tab.get_by_role("button", name="Apply the advice").click()
            expect(status).to_contain_text("right on validation")
            tab.reload()
            expect(tab.get_by_label("Starting weights")).to_have_value("lecun")

            tab.set_input_files("#file", tmp_path / "t.csv")
            expect(tab.locator("#legend")).to_contain_text(HOSTILE)
            expect(tab.get_by_label("Up", exact=True)).to_have_value(HOSTILE)
            tab.get_by_role("button", name="Take it away").click()
            expect(tab.locator("#program")).to_contain_text(HOSTILE)
            assert not surprises
            browser.close()
        finally:
            server.send_signal(signal.SIGINT)
        assert server.communicate(timeout=30)[1] == ""
        assert server.returncode == 0
