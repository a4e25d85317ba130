"""One browser, a server for each frontend, and one page for each frontend and renderer."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from safetensors.torch import save_file

from recap_core.video.reader import VideoReader
from recap_core.video.writer import VideoWriter
from tests import golden_cases as golden
from tests.browser.editor import SHAPES, Editor
from tests.host.conftest import server  # noqa: F401
from tests.host.server import Server
from tests.host.test_visualizer import write_arrival
from tests.numbered_videos import small_upscaler

# The browser's own traffic does not pass through a page's routes, so no name resolves either.
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.fixture(scope="session")
def browser():
    names = [os.environ.get("RECAP_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"]
    program = next((found for name in names if name and (found := shutil.which(name))), None)
    if program is None:
        pytest.skip("there is no Chromium on PATH; set RECAP_CHROMIUM")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture(scope="session")
def own_frontend(server):  # noqa: F811
    write_arrival(server.file("input/sample.mp4"))
    Image.fromarray(list(VideoReader(server.file("input/sample.mp4")))[-1]).save(server.file("input/sample.png"))
    shutil.copy(server.file("input/sample.png"), server.file("input/example.png"))  # ComfyUI ships one of that name
    for name, size in SHAPES.items():
        Image.new("RGB", size, "teal").save(server.file(f"input/{name}.png"))
        with VideoWriter(server.file(f"input/{name}.mp4"), *size) as writer:
            writer.write(np.array(Image.new("RGB", size, "teal"))[None])
    save_file(small_upscaler(), server.file("models/upscale_models/sample.safetensors"))
    save_file(golden.weights(), server.file("models/diffusion_models/wan2.1_t2v_14B_fp8_scaled.safetensors"))
    return server


@pytest.fixture(scope="session")
def newest_frontend(request, tmp_path_factory):
    if not (folder := os.environ.get("RECAP_NEWEST_FRONTEND")):
        pytest.skip("RECAP_NEWEST_FRONTEND does not name a folder with comfyui-frontend-package installed in it")
    static = Path(folder, "comfyui_frontend_package", "static")
    base = tmp_path_factory.mktemp("newest")
    for name in ("models", "input"):
        shutil.copytree(request.getfixturevalue("own_frontend").base / name, base / name)
    newest = Server(base, "--front-end-root", str((static if static.is_dir() else Path(folder)).absolute()))
    yield newest
    newest.stop()


@pytest.fixture(scope="session", params=["own-classic", "own-vue", "newest-classic", "newest-vue"])
def open_editor(request, browser):
    frontend, renderer = request.param.split("-")
    editor = Editor(browser, request.getfixturevalue(f"{frontend}_frontend"), vue_nodes=renderer == "vue")
    assert editor.page.evaluate("LiteGraph.vueNodesMode") == (renderer == "vue")
    yield editor
    editor.page.close()


@pytest.fixture
def editor(open_editor):
    """The shared page. A test fails if it leaves an error in the console."""
    yield open_editor
    errors, open_editor.errors = open_editor.errors, []
    assert not errors
