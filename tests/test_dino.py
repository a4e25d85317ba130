import numpy as np
import pytest
import torch

from recap_core.dino import load_dino
from recap_core.errors import RecapError
from tests.evaluation_clips import save_dino

transformers = pytest.importorskip("transformers")


@pytest.mark.parametrize("kind", ["dinov2", "dinov2_with_registers"])
def test_features_are_those_of_the_published_preprocessing(tmp_path, kind):
    folder = save_dino(tmp_path, kind)
    frames = np.random.default_rng(0).integers(0, 256, (2, 28, 42, 3), dtype=np.uint8)
    whole, patches = load_dino(str(folder))(torch.from_numpy(frames), 2, 3)

    mean, std = transformers.image_utils.IMAGENET_DEFAULT_MEAN, transformers.image_utils.IMAGENET_DEFAULT_STD
    prepare = transformers.BitImageProcessor(do_resize=False, do_center_crop=False, image_mean=mean, image_std=std)
    wanted = transformers.AutoModel.from_pretrained(folder)(**prepare(list(frames), return_tensors="pt"))
    assert torch.cosine_similarity(whole, wanted.pooler_output).min() > 0.99999
    assert torch.cosine_similarity(patches[:, 1, 0], wanted.last_hidden_state[:, -3]).min() > 0.99999
    torch.testing.assert_close(patches.norm(dim=-1), torch.ones(2, 2, 3))


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(RecapError, match="cannot be loaded as DINOv2"):
        load_dino(str(tmp_path))
    for absent in (str(tmp_path / "absent"), "~no such user"):
        with pytest.raises(RecapError, match="is not a folder"):
            load_dino(absent)


@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        ({"kind": "vit"}, "a vit model"),
        ({"patch_size": 8}, "8 pixels"),
        ({"layerscale_value": np.inf}, "infinity"),
    ],
)
def test_a_model_that_would_give_wrong_features_is_refused(tmp_path, flaw, message):
    with pytest.raises(RecapError, match=message):
        load_dino(str(save_dino(tmp_path, **flaw)))
