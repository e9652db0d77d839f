"""Watches `bcn live` in Chromium, with a video for a camera, and says how far it falls behind.

The video must last 10 s or more.

pip install playwright
python -m benchmarks.live_browser VIDEO SCREENSHOT.png
"""

import re
import shutil
import subprocess
import sys
import time

from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
STATUS = re.compile(r"\w+ pe\w+ at ([\d.]+) s")
WATCH_S = 6

if __name__ == "__main__":
    video, screenshot = sys.argv[1:]
    command = [sys.executable, "-m", "bcn", "live", video, "--no-browser"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as live:
            try:
                page.goto(live.stdout.readline().split()[-1])
                status, behind_s = page.locator("#status"), []
                for _ in range(WATCH_S):
                    time.sleep(1)
                    expect(status).to_have_text(STATUS)
                    text = status.inner_text()
                    behind_s.append(time.monotonic() - float(STATUS.match(text)[1]))
                page.screenshot(path=screenshot)
            finally:
                live.terminate()
        expect(status).to_have_text("bcn live has stopped.")
        assert not errors, errors
    print(f'"{text}". Its delay changed by {behind_s[-1] - behind_s[0]:+.1f} s as it played.')
