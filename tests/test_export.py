"""Export: its formats, frame rates and sound."""

import av
import pytest

from recap_core.video.writer import VideoWriter
from tests.numbered_videos import numbered

TAGS = {"workflow": '{"title": "猫 = #1;\\n"}', "prompt": "{}"}


def tags(path):
    with av.open(path) as container:
        return {key: container.metadata.get(key) for key in TAGS}


def test_a_partial_and_a_finished_video_hold_the_workflow(tmp_path):
    with VideoWriter(tmp_path / "whole.mp4", 48, 32, metadata=TAGS) as writer:
        writer.write(numbered(3))
    with pytest.raises(KeyboardInterrupt), VideoWriter(tmp_path / "cut.mp4", 48, 32, metadata=TAGS) as writer:
        writer.write(numbered(3))
        raise KeyboardInterrupt
    assert tags(tmp_path / "whole.mp4") == tags(writer.partial) == TAGS
