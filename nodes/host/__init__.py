"""Adapters between ComfyUI, the host, and `recap_core`."""
