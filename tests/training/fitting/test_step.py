import pytest
import torch

from tests.support.features import WIDTH, design, segment
from voxscreen.models.network import Network, sequences
from voxscreen.spec import Architecture
from voxscreen.training.config import Recipe
from voxscreen.training.fitting.adversary import NOBODY
from voxscreen.training.fitting.step import Trainer, fill_to_common_shape

CPU = torch.device("cpu")
ARCHITECTURE = Architecture(audio_hidden=16, text_hidden=16, cross_hidden=16, dropout=0, skip_padding=True)


def losses(device, *, precision="float32", fill=False):
    """Of steps whose sizes recur, with a reversal that grows and a rate that falls to nothing midway."""
    torch.manual_seed(0)
    network = Network(ARCHITECTURE, {"audio": WIDTH, "text": WIDTH}).to(device)
    recipe = Recipe(learning_rate=3e-3, precision=precision, within_class=True)
    trainer = Trainer(network, design([0, 1, 0, 1], sites="aabb"), recipe, device)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(trainer.optimiser, factor=1e-6, patience=11)
    found = []
    for step in range(20):
        speakers = [(step + row) % 4 for row in range((3, 11, 5)[step % 3])]
        segments = [sequences(segment([step, row], who % 2), ARCHITECTURE) for row, who in enumerate(speakers)]
        if fill:
            segments, speakers = [*segments, segments[0]], [*speakers, NOBODY]
        found.append(trainer.step(segments, speakers, step / 10))
        plateau.step(1)
    return torch.stack(found).cpu()


def test_rows_that_belong_to_nobody_change_no_loss_and_no_update():
    torch.testing.assert_close(losses(CPU, fill=True), losses(CPU), atol=1e-3, rtol=0)


def test_batches_of_like_size_get_one_shape_and_keep_their_content():
    texts = [{"text": torch.randn(tokens, WIDTH)} for tokens in (33, 50, 64)]
    for count in (1, 3):
        batch, speakers = fill_to_common_shape(texts[:count], [2] * count, CPU)
        values, real = batch["text"]
        assert values.shape == (8, 64, WIDTH)
        assert torch.equal(values[real & (speakers == 2)[:, None]], torch.cat([each["text"] for each in texts[:count]]))


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_replayed_graphs_follow_the_same_course_as_plain_steps_on_a_cpu(precision):
    torch.testing.assert_close(losses(torch.device("cuda"), precision=precision), losses(CPU), atol=0.02, rtol=0)
