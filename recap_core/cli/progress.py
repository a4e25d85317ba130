"""A command's progress bar."""

from tqdm import tqdm


def progress_bar(total: int, unit: str) -> tqdm:
    """On standard error. It clears itself, so that what is left there is the command's messages."""
    return tqdm(total=total, unit=unit, leave=False, dynamic_ncols=True, mininterval=1, delay=1)
