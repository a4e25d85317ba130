"""Files in the host's output folder."""

import json
from pathlib import Path
from typing import Any

import folder_paths
from comfy.cli_args import args


def workflow_tags(hidden: Any) -> dict[str, str]:
    """What Save Video stores in a file, from a node's hidden `prompt` and `extra_pnginfo`."""
    parts = {} if args.disable_metadata else {**(hidden.extra_pnginfo or {}), "prompt": hidden.prompt}
    return {key: json.dumps(part) for key, part in parts.items() if part is not None}


def numbered_output(prefix: str, suffix: str, width: int, height: int) -> Path:
    """The next name for a prefix, as the host's own savers choose it. The host refuses one outside its folder."""
    folder, name, number, *_ = folder_paths.get_save_image_path(
        prefix, folder_paths.get_output_directory(), width, height
    )
    return Path(folder, f"{name}_{number:05}_{suffix}")


def listing(path: Path) -> dict[str, str]:
    """How a node's result names a file in the output folder to the frontend."""
    folder = path.parent.relative_to(folder_paths.get_output_directory())
    return {"filename": path.name, "subfolder": "/".join(folder.parts), "type": "output"}
