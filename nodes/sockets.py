"""The menu's groups, and the socket types that ComfyUI does not have."""

from comfy_api.latest import io

# The editor sorts these by name, which puts the five nodes of the main graph first.
CORE = "RECAP/core"
DIRECTING = "RECAP/directing"
EXPORT = "RECAP/export"
INSPECT = "RECAP/inspect"
OTHER_MODELS = "RECAP/other models"
RUNS = "RECAP/runs"

PinsSocket = io.Custom("RECAP_PINS")
RunSocket = io.Custom("RECAP_RUN")
StartSocket = io.Custom("RECAP_START")
TraceSocket = io.Custom("RECAP_TRACE")
OpticalFlowSocket = io.Custom("OPTICAL_FLOW")  # as given by Load Optical Flow Model in newer hosts
