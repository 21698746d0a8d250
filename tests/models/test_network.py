from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from tests.support.features import WIDTH, segment
from voxscreen.models.network import Encoder, Network, collate, sequences
from voxscreen.spec import Architecture

CPU = torch.device("cpu")
BOTH = {"audio": WIDTH, "text": WIDTH}
SMALL = Architecture(audio_hidden=5, text_hidden=3, attention_hidden=4, cross_hidden=8, head_hidden=16)


def logits(network, segments):
    return network.eval().score(collate([sequences(each, network.architecture) for each in segments], CPU))


@given(
    seeds=st.lists(st.integers(0, 999), min_size=2, max_size=5),
    parts=st.fixed_dictionaries(
        dict.fromkeys(("intra_attention", "cross_attention", "layer_norm", "skip_padding"), st.booleans())
        | {"frame_pool": st.sampled_from([1, 4, 50])}
    ),
)
def test_a_logit_does_not_depend_on_its_batch_or_on_padding(seeds, parts):
    torch.manual_seed(0)
    network = Network(SMALL.model_copy(update=parts), BOTH)
    segments = [segment(seed) for seed in seeds]
    alone = torch.cat([logits(network, [each]) for each in segments])
    torch.testing.assert_close(logits(network, segments), alone, atol=1e-5, rtol=0)


def test_two_one_way_lstms_equal_a_bidirectional_one_on_packed_input():
    encoder = Encoder(WIDTH, 4, SMALL.model_copy(update={"layer_norm": False}))
    reference = nn.LSTM(WIDTH, 4, bidirectional=True)
    reverse = {f"{name}_reverse": value for name, value in encoder.backward.state_dict().items()}
    reference.load_state_dict(encoder.onward.state_dict() | reverse)
    texts = [torch.randn(length, WIDTH) for length in (7, 4, 1)]
    found = encoder(collate([{"text": text} for text in texts], CPU)["text"])
    expected = nn.utils.rnn.unpack_sequence(reference(nn.utils.rnn.pack_sequence(texts))[0])
    torch.testing.assert_close(found.values[found.real], torch.cat(expected))


@pytest.mark.parametrize(
    ("widths", "parts", "latent"),
    [
        (BOTH, {}, 1280),
        (BOTH, {"cross_attention": False}, 1024),
        ({"audio": WIDTH}, {}, 512),
        ({"text": WIDTH}, {}, 512),
    ],
)
def test_the_latent_features_have_the_papers_width(widths, parts, latent):
    architecture = Architecture(**parts)
    assert Network(architecture, widths)(collate([sequences(segment(0), architecture)], CPU))[1].shape == (1, latent)


@pytest.mark.parametrize(
    ("part", "kind"),
    [("intra_attention", nn.Tanh), ("cross_attention", nn.MultiheadAttention), ("layer_norm", nn.LayerNorm)],
)
def test_an_ablation_removes_its_part_everywhere(part, kind):
    def has_it(architecture):
        return any(isinstance(module, kind) for module in Network(architecture, BOTH).modules())

    assert has_it(SMALL)
    assert not has_it(SMALL.model_copy(update={part: False}))


@pytest.mark.parametrize("skip_padding", [False, True])
def test_only_the_papers_network_reads_the_frames_that_fill_a_last_segment(skip_padding):
    network = Network(SMALL.model_copy(update={"skip_padding": skip_padding}), BOTH)
    original = replace(segment(0), audio_frames=6)
    other_filling = replace(original, audio=torch.cat([original.audio[:6], original.audio[6:] + 3]))
    assert torch.equal(logits(network, [original]), logits(network, [other_filling])) == skip_padding
