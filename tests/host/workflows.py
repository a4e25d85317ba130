"""Shipped templates as graphs that the server can run."""

import json

from tests.host.server import DYNAMIC_COMBO, PACK

TEMPLATES = sorted(path.stem for path in (PACK / "workflows").glob("*.json"))
BYPASSED = 4
NOTES = {"Note", "MarkdownNote"}
WIDGETS = {"INT", "FLOAT", "STRING", "BOOLEAN", "COMBO", DYNAMIC_COMBO}


def read_template(name):
    return json.loads((PACK / "workflows" / f"{name}.json").read_text(encoding="utf-8"))


def named_values(schema, values, prefix=""):
    """Take saved widget values, which are positional, off the list `values`, each with its input's name."""
    for name, (socket_type, *details) in (schema.get("required", {}) | schema.get("optional", {})).items():
        if values and (isinstance(socket_type, list) or socket_type.split(",")[0] in WIDGETS):
            options, value = details[0] if details else {}, values.pop(0)
            yield prefix + name, value
            if options.get("control_after_generate"):
                assert values.pop(0) in ("fixed", "increment", "decrement", "randomize")
            if socket_type == DYNAMIC_COMBO:
                (branch,) = (choice["inputs"] for choice in options["options"] if choice["key"] == value)
                yield from named_values(branch, values, f"{prefix}{name}.")


def as_graph(server, workflow):
    """What the frontend would queue."""
    sources = {link[0]: [str(link[1]), link[2]] for link in workflow["links"]}
    graph = {}
    for node in (node for node in workflow["nodes"] if node["mode"] == BYPASSED):
        sources |= dict.fromkeys(node["outputs"][0]["links"], sources[node["inputs"][0]["link"]])
    for node in workflow["nodes"]:
        if (kind := node["type"]) in NOTES or node["mode"] == BYPASSED:
            continue
        inputs = dict(named_values(server.schema(kind), list(node.get("widgets_values") or [])))
        inputs |= {slot["name"]: sources[slot["link"]] for slot in node["inputs"] if slot["link"] is not None}
        graph[str(node["id"])] = server.node(kind, **inputs)
    return graph


def find(graph, kind):
    return [key for key, node in graph.items() if node["class_type"] == kind]


def without_text_encoder(server, graph):
    """The graph with seeded embeddings in place of its text nodes."""
    graph = {key: node for key, node in graph.items() if node["class_type"] != "CLIPLoader"}
    texts = enumerate(find(graph, "CLIPTextEncode"))
    return graph | {key: server.node("ProbeConditioning", name=f"prompt.{n % 2}") for n, key in texts}


def change(graph, node, **inputs):
    return graph | {node: graph[node] | {"inputs": graph[node]["inputs"] | inputs}}
