"""Make every picture in the manual: python docs/pictures.py. The page's needs Chromium."""

import shutil
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

import funcnet as fn
from funcnet.demos.spiral import make_page

FOLDER = Path(__file__).with_name("pictures")


def figure(width):
    return Figure(figsize=(width, 3.4), dpi=100, layout="constrained")


def spiral():
    x, y = fn.spiral(300)
    net, start = fn.network(fn.tanh, fn.tanh, fn.softmax), fn.random_weights([2, 32, 32, 3])
    result = fn.fit(net, start, x, y, loss=fn.cross_entropy, epochs=300)
    left, right = (both := figure(8)).subplots(1, 2)
    fn.plot_regions(result, x, y, ax=left).get_legend().remove()
    fn.plot_losses(result, ax=right)
    both.savefig(FOLDER / "spiral.png")


def curve():
    t, counts = [0, 1, 2, 3, 4, 5], [80.6, 48.2, 29.9, 17.5, 11.1, 6.4]
    result = fn.least_squares(lambda w: lambda t: w[0] * np.exp(-w[1] * t), [1, 1], t, counts)
    fn.plot_curve(result, t, counts, ax=(one := figure(5)).subplots())
    one.savefig(FOLDER / "curve.png")


def page():
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        tab = browser.new_page(viewport={"width": 1280, "height": 720})
        tab.set_content(make_page(0, *fn.spiral(300)).html)
        tab.press("#slider", "End")
        tab.locator("#slider").blur()
        tab.screenshot(path=FOLDER / "explain.png")


if __name__ == "__main__":
    spiral()
    curve()
    page()
