"""ComfyUI's page in a real browser."""

import re
from pathlib import Path
from urllib.parse import quote

from playwright.sync_api import expect

from tests.host.server import PATIENCE

expect.set_options(timeout=30_000)

SETTINGS = {
    "Comfy.TutorialCompleted": True,
    "Comfy.Minimap.Visible": False,
    "Comfy.Workflow.ShowMissingModelsWarning": False,
    "Comfy.Window.UnloadConfirmation": False,
    "Comfy.ColorPalette": "dark",
}
FILES = {
    "LoadVideo": {"file": "sample.mp4"},
    "LoadImage": {"image": "sample.png"},
    "UpscaleModelLoader": {"model_name": "sample.safetensors"},
    "RecapEvaluate": {"identity_model": "none"},
    "RecapTimeline": {"timeline": "a fox\n0.5s cut: a stream"},  # the template's times lie past the shortened end
}
SHAPES = {"wide": (832, 468), "square": (624, 624), "portrait": (468, 832)}
LIMITS = {"width": (128, 96), "height": (128, 64), "seconds": (1.25, 1.25)}  # above the first, take the second
# What the frontend logs with any pack: it looks for optional user files, and its own calls to outside
# services meet the server's Content Security Policy. Version 1.49 also reads its graph too early.
HOSTS_OWN = re.compile(
    r"404 .*(userdata|user\.css|default_workflow)"
    r"|(Content Security Policy.*|graph accessed before initialization) at \S+/assets/\S+$"
)


class Editor:
    """`errors` gathers the console's. A request to anywhere but `server` is blocked, and so logs one."""

    def __init__(self, browser, server, vue_nodes, **display):
        self.server, self.errors = server, []
        server.post("/settings", SETTINGS | {"Comfy.VueNodes.Enabled": vue_nodes})
        self.page = browser.new_page(**{"viewport": {"width": 1100, "height": 760}} | display)
        self.page.set_default_timeout(60_000)
        self.page.add_init_script(path=Path(__file__).with_name("actions.js"))
        self.page.route(re.compile(f"^(?!(blob:)?{re.escape(server.url)}/)"), lambda route: route.abort())
        self.page.on("console", self._listen)
        self.page.on("pageerror", lambda error: self.errors.append(error.stack or error.message))
        self.load()

    def _listen(self, message):
        text = f"{message.text} at {message.location['url']}"
        if message.type == "error" and not HOSTS_OWN.search(text):
            self.errors.append(text)

    def load(self):
        self.page.goto(self.server.url)
        ready = "window.app?.extensionManager?.workflow?.activeWorkflow && app.api.clientId"
        restored = "!app.extensionManager.spinner"  # until then, the last visit's tabs may replace what is opened
        self.page.wait_for_function(f"{ready} && {restored}", polling=200)

    def do(self, action, *arguments):
        """Call a function of `actions.js`."""
        return self.page.evaluate("([action, args]) => actions[action](...args)", [action, list(arguments)])

    def open_template(self, name, tab=None):
        """A template as the host serves it, then made small enough to run."""
        self.do("open", self.server.get(f"/api/workflow_templates/recap-forcing/{quote(name)}.json"), tab or name)
        self.do("shrink", FILES, LIMITS)

    def open_blank(self, tab):
        """A workflow with nothing but the sample video."""
        self.do("open", {"version": 0.4, "last_node_id": 0, "last_link_id": 0, "nodes": [], "links": []}, tab)
        self.do("add", "LoadVideo", [0, 0])
        self.do("set", "LoadVideo", FILES["LoadVideo"])

    def queue(self):
        outputs = self.do("queue", PATIENCE)
        self.do("pause")
        return outputs

    def drop(self, path):
        """Drag a file from the desktop onto an empty part of the canvas."""
        session = self.page.context.new_cdp_session(self.page)
        drag = {"x": 90, "y": 400, "data": {"items": [], "files": [str(path)], "dragOperationsMask": 1}}
        self.page.evaluate("window.dropped = false, document.addEventListener('drop', () => (dropped = true), true)")
        for _ in range(5):  # on a busy machine, Chromium now and then loses such a drag before the page sees it
            for step in ("dragEnter", "dragOver", "dragOver", "drop"):
                session.send("Input.dispatchDragEvent", {"type": step, **drag})
            self.page.wait_for_timeout(1000)
            if self.page.evaluate("dropped"):
                return
        raise AssertionError("the page never saw the drop")
