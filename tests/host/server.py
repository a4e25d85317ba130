"""A real ComfyUI in a process of its own, with all its folders in a scratch directory."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import websocket
from safetensors.torch import load_file

HOST = Path(os.environ.get("COMFYUI_PATH") or Path.home() / "comfy" / "ComfyUI")
PACK = Path(__file__).parents[2]
PATIENCE = 300  # seconds
DYNAMIC_COMBO = "COMFY_DYNAMICCOMBO_V3"


class NodeError(Exception):
    """The host refused a graph, or a node raised."""


@dataclass
class Run:
    outputs: dict = field(default_factory=dict)  # each node's UI payload
    progress: list = field(default_factory=list)  # (node, value, max)
    notices: list = field(default_factory=list)
    cached: list = field(default_factory=list)
    interrupted: bool = False
    seconds: float = 0  # from start to end, on the host's own clock


def with_defaults(schema, given, prefix=""):
    """`given`, and a default for each other required widget. A dynamic combo's choice brings widgets of its own."""
    inputs = dict(given)
    for name, (socket_type, *details) in schema.get("required", {}).items():
        name, options = prefix + name, details[0] if details else {}
        choices = socket_type if isinstance(socket_type, list) else options.get("options")
        if socket_type == DYNAMIC_COMBO:
            branches = {choice["key"]: choice["inputs"] for choice in choices}
            inputs.setdefault(name, choices[0]["key"])
            inputs = with_defaults(branches[inputs[name]], inputs, f"{name}.")
        elif "default" in options or choices:
            inputs.setdefault(name, options["default"] if "default" in options else choices[0])
    return inputs


class Server:
    def __init__(self, base, *flags, cpu=True):
        self.base, self.log = base, base / "server.log"
        for folder in ("custom_nodes", "input", "output", "user"):
            (base / folder).mkdir(exist_ok=True)
        for name, target in (("recap-forcing", PACK), ("probes", Path(__file__).with_name("probe_pack"))):
            if not (link := base / "custom_nodes" / name).exists():
                link.symlink_to(target)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self._command = [sys.executable, "main.py", "--disable-api-nodes", "--listen", "127.0.0.1", *flags]
        self._command += ["--port", str(port), "--base-directory", str(base), "--database-url", "sqlite:///:memory:"]
        self._command += ["--cpu"] if cpu else []
        self.start()

    def start(self):
        # ComfyUI is no proxy, so every download fails at once, but for the hub's.
        offline = os.environ | {"https_proxy": self.url, "no_proxy": "huggingface.co"}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self._command, cwd=HOST, env=offline, stdout=log, stderr=log)
        deadline = time.monotonic() + PATIENCE
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                self.get("/system_stats")
                return
            except OSError:
                time.sleep(0.2)
        self.stop()
        raise RuntimeError(f"ComfyUI did not start:\n{self.log.read_text()}")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def file(self, relative):
        """A path under the server's folders, such as models/vae/x.safetensors, with its folder made."""
        (self.base / relative).parent.mkdir(parents=True, exist_ok=True)
        return self.base / relative

    def get(self, route):
        with urllib.request.urlopen(self.url + route, timeout=PATIENCE) as reply:
            return json.load(reply)

    def post(self, route, body):
        request = urllib.request.Request(self.url + route, json.dumps(body).encode())
        try:
            with urllib.request.urlopen(request, timeout=PATIENCE) as reply:
                return json.loads(reply.read() or "null")
        except urllib.error.HTTPError as refusal:
            raise NodeError(refusal.read().decode()) from None

    def schema(self, kind):
        return self.get(f"/object_info/{kind}")[kind]["input"]

    def node(self, kind, /, **inputs):
        """A node for a graph, with its widgets at their defaults unless given. Links are [id, slot]."""
        return {"class_type": kind, "inputs": with_defaults(self.schema(kind), inputs)}

    def run(self, graph, cancel_at=None):
        """Queue a graph and wait for it. `cancel_at` presses cancel once progress has reached that value."""
        client, run = uuid.uuid4().hex, Run()
        events = websocket.create_connection(f"ws{self.url[4:]}/ws?clientId={client}", timeout=PATIENCE)
        try:
            if errors := self.post("/prompt", {"prompt": graph, "client_id": client})["node_errors"]:
                raise NodeError(json.dumps(errors))
            while True:
                message = events.recv()
                if isinstance(message, bytes):
                    continue
                kind, data = json.loads(message)["type"], json.loads(message)["data"]
                if kind == "progress":
                    run.progress.append((data["node"], data["value"], data["max"]))
                    if cancel_at is not None and data["value"] >= cancel_at:  # the host skips some values
                        cancel_at = None
                        self.post("/interrupt", {})
                elif kind == "execution_start":
                    started = data["timestamp"]
                elif kind == "executed":
                    run.outputs[data["node"]] = data["output"]
                elif kind == "recap.notice":
                    run.notices.append(data)
                elif kind == "execution_cached":
                    run.cached = data["nodes"]
                elif kind == "execution_error":
                    raise NodeError(data["exception_message"] + "".join(data["traceback"]))
                elif kind in ("execution_success", "execution_interrupted"):
                    run.interrupted = kind == "execution_interrupted"
                    run.seconds = (data["timestamp"] - started) / 1000
                    return run
        finally:
            events.close()

    def forget(self):
        """Empty the host's cache of node outputs, and return once that is certain."""
        self.post("/free", {"free_memory": True})
        # That only sets a flag. A worker that is busy just then does not see it until the end of its next job.
        self.run({"idle": self.node("PreviewAny", source="idle")})

    def value(self, graph, link):
        """Run a graph and give the IMAGE or LATENT tensor on one of its outputs."""
        name = uuid.uuid4().hex
        self.run(graph | {"probe": self.node("ProbeSave", value=link, name=name)})
        return load_file(self.base / "output" / f"{name}.safetensors")["value"]

    def saved(self, run, node):
        """The file that a sampler, or a Save or Preview node, wrote."""
        (entry,) = run.outputs[node].get("images") or run.outputs[node]["recap_video"]
        return self.base / entry["type"] / entry["subfolder"] / entry["filename"]
