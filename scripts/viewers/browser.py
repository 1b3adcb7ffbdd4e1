"""Use `unicon3r view` in Chromium: `browser.py RESULT.npz OUT_FOLDER`. Leaves screenshots in the folder.

Needs `chromium` on the PATH, and `pip install playwright`.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

import unicon3r_cli

FLAGS = ["--disable-background-networking", "--disable-component-update", "--enable-unsafe-swiftshader"]


def use(page: Page, stored: Path, out: Path) -> None:
    result, clock = unicon3r_cli.load(stored), page.get_by_text(re.compile(r"^\d+\.\d\d s$"))
    expect.set_options(timeout=120_000)
    expect(clock).not_to_have_text(clock.inner_text())
    print("It loads and plays")
    page.get_by_label("Play").uncheck()
    for name, frame in (("early", len(result.time) // 8), ("late", 2 * len(result.time) // 3)):
        page.get_by_role("textbox").first.fill(str(frame))
        expect(clock).to_have_text(f"{result.time[frame]:.2f} s")
        page.wait_for_timeout(2000)
        page.screenshot(path=out / f"view_{name}.png")
    print("It scrubs")
    page.get_by_label("Follow").first.click()
    page.get_by_role("option", name=f"person {result.person[result.rows_at(frame)[-1]]}").click()
    page.mouse.move(400, 300)
    page.mouse.wheel(0, -1500)
    page.mouse.down()
    page.mouse.move(470, 290, steps=2)
    page.mouse.up()
    page.wait_for_timeout(4000)
    page.screenshot(path=out / "view_followed.png")


def main(stored: Path, out: Path) -> None:
    command = [sys.executable, "-m", "unicon3r_cli", "view", stored]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
            page = browser.new_page(viewport={"width": 1000, "height": 560})
            page.set_default_timeout(120_000)
            page.goto(server.stdout.readline().strip())
            use(page, stored, out)
        finally:
            server.terminate()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
