"""Use `unicon3r view` in Chromium: `browser.py RESULT.npz FOOTAGE OUT_FOLDER`. Leaves screenshots in the folder.

It plays the result, and then views the footage as it is reconstructed. The result needs a person who moves.
Needs `chromium` on the PATH, and `pip install playwright`.
"""

import io
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

import unicon3r_cli
from unicon3r_cli.export.preview import overlay, source_frames
from unicon3r_cli.export.viewer.tab import OPACITY
from unicon3r_cli.result import Result

FLAGS = ["--disable-background-networking", "--disable-component-update", "--enable-unsafe-swiftshader"]
WINDOW = {"width": 1200, "height": 720}
COARSE = "?fixedDpr=0.5"
"""Without a GPU, the 3D view's pixels take most of the time."""
PATIENCE_MS = 240_000
SETTLE_MS = 2500
PICTURE = "async img => [...new Uint8Array(await (await fetch(img.src)).arrayBuffer())]"
LOOKED_AT = """() => {
  const page = window.__viserMutable;
  const target = page.cameraControl.getTarget(page.camera.position.clone());
  return page.nodeRefFromName[''].worldToLocal(target).toArray();
}"""


@contextmanager
def viewing(*arguments: object) -> Iterator[str]:
    command = [sys.executable, "-m", "unicon3r_cli", "view", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
            server.send_signal(signal.SIGINT)
            assert server.wait(PATIENCE_MS / 1000) == 130
        finally:
            server.kill()


def opened(browser: Browser, address: str) -> Page:
    page = browser.new_page(viewport=WINDOW)
    page.set_default_timeout(PATIENCE_MS)
    page.goto(address)
    page.add_style_tag(content=".mantine-Notification-root {display:none}")  # that WebGL runs in software
    clock(page).wait_for()
    return page


def clock(page: Page) -> Locator:
    return page.locator("#status > b")


def box(page: Page) -> Locator:
    return page.locator("input[inputmode]").first


def expect_frame(page: Page, result: Result, frame: int) -> None:
    """Once whatever was on its way has come."""
    seconds = f"{result.time[frame] - result.time[0]:.2f} s"
    expect(page.get_by_label("Play")).not_to_be_checked()
    expect(clock(page)).to_have_text(seconds)
    page.wait_for_timeout(SETTLE_MS)
    expect(box(page)).to_have_value(str(frame))
    assert clock(page).inner_text() == seconds


def expect_play(page: Page) -> None:
    expect(clock(page)).not_to_have_text(clock(page).inner_text())


def click_during_play(page: Page, target: Locator, share: float) -> float:
    """Gives the share of the way across at which the pixel is."""
    page.get_by_label("Play").check()
    expect_play(page)
    place = target.bounding_box()
    x = round(place["x"] + share * place["width"])
    page.mouse.click(x, place["y"] + place["height"] / 2)
    return (x - place["x"]) / place["width"]


def check_footage(page: Page, result: Result, footage: Path, frame: int) -> None:
    shown = np.asarray(Image.open(io.BytesIO(bytes(page.locator("img[src^='blob:']").evaluate(PICTURE)))), float)
    nearby = range(frame - 2, frame + 3)
    pictures = {index: rgb for index, rgb in zip(range(nearby.stop), source_frames(result, footage)) if index in nearby}
    misses = {index: abs(overlay(result, index, rgb, OPACITY) - shown).mean() for index, rgb in pictures.items()}
    assert min(misses, key=misses.get) == frame, misses


def check_following(page: Page, result: Result, person: int) -> float:
    page.get_by_label("Follow").first.click()
    page.get_by_role("option", name=f"person {person}", exact=True).click()
    misses = []
    for row in np.flatnonzero(result.person == person)[[0, -1]]:
        box(page).fill(str(result.frame[row]))
        expect_frame(page, result, result.frame[row])
        misses.append(np.linalg.norm(page.evaluate(LOOKED_AT) - result.joints[row, 0]))
    assert max(misses) < 0.01, misses
    return max(misses)


def use_result(browser: Browser, address: str, result: Result, footage: Path, out: Path) -> None:
    count = len(result.time)
    page = opened(browser, address + COARSE)
    expect_play(page)
    print("It loads and plays")
    page.get_by_label("Scene", exact=True).uncheck()  # its points take seconds a frame without a GPU
    for share in (0.8, 0.2, 0.5):
        clicked = click_during_play(page, page.locator(".mantine-Slider-trackContainer").first, share)
        expect_frame(page, result, round(clicked * (count - 1)))
    print("A click on the slider during play lands on its frame")
    expect_frame(page, result, int(click_during_play(page, page.locator("#timeline .lanes"), 0.6) * count))
    print("So does one on the timeline")
    check_footage(page, result, footage, int(box(page).input_value()))
    print("The footage is that frame's")
    for typed, frame in ((count + 500, count - 1), (-5, 0)):
        box(page).fill(str(typed))
        expect_frame(page, result, frame)
    print("A frame out of range becomes the nearest one")
    print(f"Following while paused ends {1000 * check_following(page, result, result.people[0]):.2f} mm off")
    page.get_by_label("Scene", exact=True).check()
    page.wait_for_timeout(SETTLE_MS)
    page.screenshot(path=out / "view_followed.png")
    paused = int(box(page).input_value())
    other = opened(browser, address)
    box(other).focus()
    expect(other.get_by_label("Play")).not_to_be_checked()
    other.wait_for_timeout(SETTLE_MS)
    box(other).fill(str(count // 2))
    expect_frame(other, result, count // 2)
    expect_frame(page, result, paused)
    print("Going to the number pauses, and two tabs keep their own places")
    page.close()
    other.screenshot(path=out / "view.png")
    other.close()


def use_input(browser: Browser, address: str, out: Path) -> None:
    page = opened(browser, address + COARSE)
    notice = page.get_by_text(re.compile("^Reconstructing"))
    expect(notice).not_to_have_text(notice.inner_text())
    page.get_by_label("Play").uncheck()
    page.screenshot(path=out / "view_growing.png")
    print("It shows frames while it reconstructs")
    expect(notice).to_have_count(0)
    while not (out / "viewed.npz").exists():
        page.wait_for_timeout(SETTLE_MS)
    last = len(unicon3r_cli.load(out / "viewed.npz").time) - 1
    expect(page.get_by_role("slider").first).to_have_attribute("aria-valuemax", str(last))
    print("It ends with the whole result")


def main(stored: Path, footage: Path, out: Path) -> None:
    sys.stdout.reconfigure(line_buffering=True)
    out.mkdir(parents=True, exist_ok=True)
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        print(f"Chromium {browser.version}")
        with viewing(stored, "--source", footage) as address:
            use_result(browser, address, unicon3r_cli.load(stored), footage, out)
        (out / "viewed.npz").unlink(missing_ok=True)
        with viewing(footage, "--out", out / "viewed.npz") as address:
            use_input(browser, address, out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
