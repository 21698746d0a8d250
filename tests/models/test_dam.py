import numpy as np
import pytest

from tests.support.dam import PLAIN, save, seeded
from voxscreen.errors import BadInput, ModelUnavailable
from voxscreen.models.features.dam import Dam, locate
from voxscreen.spec import Pretrained

TIME = np.arange(720_000) / 16_000
SIGNAL = 0.3 * np.sin(2 * np.pi * (100 * TIME + 20 * TIME**2)) * np.sin(3 * np.pi * TIME) ** 2 + 0.05
SIGNAL += 0.01 * np.random.default_rng(0).standard_normal(len(TIME))
# What the authors' code gives for these weights, in float32: the two scores, and three bands of one frame.
REFERENCE = [
    (slice(None), [0.97711, -0.08511], [0.3344, 0.3976, -0.0034]),
    (slice(320_000), [0.70460, -0.10630], [0.5764, 0.6544, 0.2604]),
    (slice(240_000, None), [1.05963, -0.09354], [0.4288, 0.3556, 0.0288]),
]


def test_the_full_size_model_gives_the_outputs_of_its_authors_code(tmp_path):
    weights = seeded(width=768, layers=12)
    assert len(weights) == 532
    path = save(tmp_path, weights)
    del weights
    model = Dam(path)
    for part, scores, bands in REFERENCE:
        assert model.spectrograms(SIGNAL[part])[0, [0, 40, 79], 100].tolist() == pytest.approx(bands, abs=2e-4)
        assert model.scores(model.encode(SIGNAL[part])).tolist() == pytest.approx(scores, abs=2e-4)
    path.unlink()


@pytest.mark.parametrize(
    "change",
    [
        lambda weights: weights.pop(f"{PLAIN}conv1.bias"),
        lambda weights: weights.pop("head.shared_layers.shared_layers.0.bias"),
        lambda weights: weights.update({"head.other": weights[f"{PLAIN}conv1.bias"]}),
        lambda weights: weights.update({f"{PLAIN}other": weights[f"{PLAIN}conv1.bias"]}),
        lambda weights: weights.update({"code": print}),
    ],
)
def test_a_checkpoint_with_a_tensor_more_or_less_or_with_code_is_refused(tmp_path, change):
    change(weights := seeded())
    with pytest.raises(BadInput, match="does not hold the tensors of DAM"):
        Dam(save(tmp_path, weights))


def test_a_folder_without_the_checkpoint_is_named(tmp_path):
    with pytest.raises(ModelUnavailable, match=r"dam3\.1\.ckpt"):
        locate(Pretrained(name=str(tmp_path)))
