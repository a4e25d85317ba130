"""diffusers' Helios schedulers, on any NumPy."""

from typing import Any


def on_any_numpy(scheduler: type) -> Any:
    """The same scheduler class. It hands its timesteps to `numpy.linspace`, which since 2.6 refuses tensors."""

    class Mended(scheduler):
        def init_sigmas(self) -> None:
            super().init_sigmas()
            self.timesteps: Any = self.timesteps.numpy()  # until `set_timesteps`, which replaces them

    return Mended
