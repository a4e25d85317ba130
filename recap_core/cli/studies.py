"""The paper's studies: named settings, as flags of `recap generate`. The first is the one to beat."""

NEITHER = "--sink-strength 1 --bank-frames 0"
SINK_AND_BANK = {"baseline": NEITHER, "sink": "--bank-frames 0", "bank": "--sink-strength 1", "sink and bank": ""}

STUDIES: dict[str, dict[str, str]] = {
    "sink-and-bank": SINK_AND_BANK,
    "lambda": {f"lambda {value}": f"--sink-strength {value}" for value in (1, 2, 3, 5, 8, 12)},
    "bank-size": {f"bank {size}": f"--bank-frames {size}" for size in (0, 0.25, 0.5, 1, 2, 4, 8)},
    "length": {
        f"{name}, {seconds} s": f"{flags} --seconds {seconds}"
        for seconds in (5, 15, 30, 60)
        for name, flags in (("baseline", NEITHER), ("RECAP", ""))
    },
    "admission": {"no bank": "--bank-frames 0"}
    | {rule: f"--admission {rule}" for rule in ("flow", "random", "recent", "dino")},
    "memories": {"baseline": NEITHER, "RECAP": ""}
    | {rival: f"--memory {rival}" for rival in ("deep-forcing", "memrope", "rolling-sink")},
    "reappearance": {name: f"{flags} --seconds 24" for name, flags in SINK_AND_BANK.items()},
}
