"""The menu category, and the socket types that ComfyUI does not have."""

from comfy_api.latest import io

CATEGORY = "RECAP"

PinsSocket = io.Custom("RECAP_PINS")
RunSocket = io.Custom("RECAP_RUN")
StartSocket = io.Custom("RECAP_START")
TraceSocket = io.Custom("RECAP_TRACE")
OpticalFlowSocket = io.Custom("OPTICAL_FLOW")  # as given by Load Optical Flow Model in newer hosts
