"""Takes the README's screenshot from the demo: python docs/images/session.py"""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

from ctxweb.demo import stage
from ctxweb.management.commands.demo import free

port = free(0)
with stage.set_up(port) as demo, sync_playwright() as playwright:
    demo.play()
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1280, "height": 1140})
    page.goto(f"http://127.0.0.1:{port}/sessions/demo-money")
    last_card = page.locator("#routes").bounding_box()
    height = last_card["y"] + last_card["height"] + 14
    page.screenshot(
        path=Path(__file__).with_suffix(".png"),
        clip={"x": 0, "y": 0, "width": 1265, "height": height},
        full_page=True,
    )
