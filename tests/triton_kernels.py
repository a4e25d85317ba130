"""Triton twins without a GPU: run by Triton's interpreter, and built for real cards.

TRITON_INTERPRET=1 acts when Triton is imported, and on the whole process. `interpreted` switches the same
interpreter on for one block, so that a process can also build kernels, or run them on a GPU.
"""

from collections import Counter
from contextlib import closing, contextmanager
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch

from recap_core.model.kernels import twin

CARDS = (86, 89, 90, 120)  # RTX 30, RTX 40, H100, RTX 50


@contextmanager
def interpreted():
    """Twins run on CPU tensors, and none may fail its trial. Gives the launches, counted by kernel name."""
    triton = pytest.importorskip("triton")
    from triton.runtime import interpreter

    triton.runtime.jit.mangle_type(1)  # imports more of Triton, which on Python 3.10 fails once the language is patched
    launches, stand_in = Counter(), cache(interpreter.InterpretedFunction)

    def launch(kernel, *args, **kwargs):
        launches[kernel.__name__] += 1
        return stand_in(kernel.fn).run(*args, **kwargs)

    def call(kernel, *args, **kwargs):
        return stand_in(kernel.fn).rewrite()(*args, **kwargs)

    # The interpreter would swap the language's functions for its own at each launch, which takes most of its time.
    kernel_like = SimpleNamespace(__globals__={"tl": triton.language, "core": triton.language.core})
    with (
        closing(SimpleNamespace(close=interpreter._patch_lang(kernel_like).restore)),
        patch.object(triton.JITFunction, "run", launch),
        patch.object(triton.JITFunction, "__call__", call),
        patch.object(interpreter, "_patch_lang", lambda kernel: SimpleNamespace(restore=lambda: None)),
        patch.object(twin, "DEVICE_TYPES", {"cpu"}),
        patch.dict(twin.failures, clear=True),
        torch.no_grad(),
    ):
        yield launches
        assert not twin.failures


def build(function, *args, cards=CARDS):
    """Compile each kernel that a twin launches for these arguments, which may be on the meta device."""
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend
    from triton.runtime.jit import create_function_from_signature

    binaries = []

    def launch(kernel, *args, grid, warmup, **kwargs):
        for card in cards:
            target = GPUTarget("cuda", card, 32)
            backend = make_backend(target)
            bound = create_function_from_signature(kernel.signature, kernel.params, backend)(*args, **kwargs)
            options, *source = kernel._pack_args(backend, kwargs, *bound)
            binaries.append(triton.compile(ASTSource(kernel, *source), target, vars(options)))

    with patch.object(triton.JITFunction, "run", launch):
        function.fast(*args)
    assert binaries and all(binary.asm["cubin"] for binary in binaries)
    return binaries
