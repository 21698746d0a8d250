"""Every engine against transformers in float32, on whisper-tiny."""

from dataclasses import replace
from difflib import SequenceMatcher
from types import SimpleNamespace

import pytest
import torch

from voxscreen.models.whisper.arithmetic import Arithmetic, CudaArithmetic, Int8Arithmetic
from voxscreen.models.whisper.engines import load_engine
from voxscreen.models.whisper.fast import FastEngine
from voxscreen.models.whisper.portable import PortableEngine
from voxscreen.settings import ScoringSettings

CPU = torch.device("cpu")
MAX_TOKENS = 224
ON_GPU = [pytest.param(name, marks=pytest.mark.gpu) for name in ("fast on cuda", "portable on cuda")]
IN_INT8 = ["portable on cpu", "fast in int8"] if Int8Arithmetic.is_supported() else ["portable on cpu"]
ENGINES = ["fast in float32", *IN_INT8, *ON_GPU]


def build(name, checkpoint):
    match name.split():
        case ["portable", "on", device]:
            return PortableEngine(checkpoint, ScoringSettings(device=device))
        case ["fast", "on", "cuda"]:
            return FastEngine(checkpoint, CudaArithmetic())
        case ["fast", "in", "int8"]:
            return FastEngine(checkpoint, Int8Arithmetic())
    return FastEngine(checkpoint, Arithmetic(CPU, torch.float32))


def run(engine, name, mels, checkpoint):
    states = engine.encode(mels.cuda() if "cuda" in name else mels)
    tokens, languages = engine.decode(states, checkpoint.task("en", MAX_TOKENS))
    return SimpleNamespace(states=states.float().cpu(), tokens=tokens, languages=languages)


def error(found, expected):
    return (found - expected).norm() / expected.norm()


@pytest.fixture(scope="module")
def reference(checkpoint, mels):
    model = checkpoint.load().float().requires_grad_(False)
    encoded = model.model.encoder(mels)
    start = torch.full((len(mels), 1), checkpoint.start)
    logits = model(encoder_outputs=encoded, decoder_input_ids=start).logits[:, 0]
    rows = model.generate(mels, language="en", task="transcribe", max_new_tokens=MAX_TOKENS).tolist()
    return SimpleNamespace(
        states=encoded.last_hidden_state,
        tokens=[[token for token in row if token < checkpoint.end] for row in rows],
        languages=logits[:, list(checkpoint.languages.values())].softmax(-1),
    )


@pytest.fixture(scope="module", params=ENGINES)
def heard(request, checkpoint, mels):
    engine = build(request.param, checkpoint)
    with torch.no_grad():
        return SimpleNamespace(name=request.param, engine=engine, **vars(run(engine, request.param, mels, checkpoint)))


def test_the_tokens_are_those_of_transformers(heard, reference):
    assert len({len(row) for row in reference.tokens}) == len(reference.tokens)
    if heard.name in IN_INT8:  # rounding may tip a comma
        for found, expected in zip(heard.tokens, reference.tokens, strict=True):
            assert SequenceMatcher(None, found, expected).ratio() > 0.9
    else:
        assert heard.tokens == reference.tokens


def test_states_and_languages_are_those_of_transformers(heard, reference):
    tolerance = 0.04 if heard.name in IN_INT8 else 0.005 if "cuda" in heard.name else 1e-4
    assert error(heard.states.mean(1), reference.states.mean(1)) < tolerance
    assert error(heard.languages, reference.languages) < tolerance


def test_a_window_depends_on_neither_its_batch_nor_the_batches_before(heard, mels, checkpoint):
    alone = run(heard.engine, heard.name, mels[1:2], checkpoint)
    assert alone.tokens == heard.tokens[1:2]
    assert error(alone.states, heard.states[1:2]) < (0.01 if "cuda" in heard.name else 1e-5)


@pytest.mark.parametrize("name", ["fast in float32", "portable on cpu", *ON_GPU])
@pytest.mark.parametrize("max_tokens", [1, 5])
def test_writing_stops_at_the_limit_in_a_batch_that_grows(name, max_tokens, checkpoint, reference):
    engine = build(name, checkpoint)
    states = reference.states.cuda().half() if "cuda" in name else reference.states
    for batch in (1, 2):
        assert engine.decode(states[:batch], checkpoint.task("en", max_tokens))[0] == [
            row[:max_tokens] for row in reference.tokens[:batch]
        ]


@pytest.mark.parametrize("name", ["fast in float32", "portable on cpu", *ON_GPU])
def test_one_engine_serves_tasks_of_other_languages_and_lengths_in_turn(name, checkpoint, reference):
    engine, states = (
        build(name, checkpoint),
        reference.states[:1].cuda().half() if "cuda" in name else reference.states[:1],
    )
    found = [engine.decode(states, checkpoint.task(*task))[0][0] for task in (("en", 3), ("it", 12), ("en", 12))]
    assert (found[0], found[2]) == (reference.tokens[0][:3], reference.tokens[0][:12])


def test_decoding_stops_soon_after_every_row_has_ended(checkpoint, reference):
    attentions = []

    class Counting(Arithmetic):
        def attend(self, *tensors):
            attentions.append(1)
            return super().attend(*tensors)

    engine = FastEngine(checkpoint, Counting(CPU, torch.float32))
    (tokens,), _ = engine.decode(reference.states[1:2], checkpoint.task("en", MAX_TOKENS))
    steps = len(attentions) / 8  # two in each of four layers
    assert len(tokens) < steps <= len(tokens) + 8


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2], [2, 1, 1, 0]], ids=str)
def test_a_row_that_has_ended_is_no_longer_computed_wherever_it_stands(order, checkpoint, reference):
    computed = []

    class Counting(Arithmetic):
        def attend(self, query, *others):
            computed.append(len(query))
            return super().attend(query, *others)

    engine = FastEngine(checkpoint, Counting(CPU, torch.float32))
    rows, _ = engine.decode(reference.states[order], checkpoint.task("en", MAX_TOKENS))
    assert rows == [reference.tokens[row] for row in order]
    assert sum(computed) / 8 <= sum(len(row) + 8 for row in rows)


@pytest.mark.skipif(not Int8Arithmetic.is_supported(), reason="needs AVX-512 VNNI and BF16")
def test_a_second_start_reads_no_checkpoint_and_answers_alike(checkpoint, mels, tmp_path, monkeypatch):
    def started():
        return run(FastEngine(checkpoint, Int8Arithmetic(), tmp_path / "copy.safetensors"), "", mels[1:2], checkpoint)

    first = started()
    monkeypatch.delattr(type(checkpoint), "load")
    second = started()
    assert second.tokens == first.tokens
    assert torch.equal(second.states, first.states)


def test_the_arithmetic_need_not_be_in_the_type_of_the_stored_weights(checkpoint, reference):
    engine = FastEngine(checkpoint, Arithmetic(CPU, torch.bfloat16))
    assert engine.decode(reference.states[:1].bfloat16(), checkpoint.task("en", 2))[0] == [reference.tokens[0][:2]]


def test_a_batch_that_overflowed_leaves_nothing_behind(checkpoint, reference):
    engine, task = build("fast in float32", checkpoint), checkpoint.task("en", 8)
    engine.decode(torch.full_like(reference.states[:1], torch.nan), task)
    assert engine.decode(reference.states[:1], task)[0] == [reference.tokens[0][:8]]


@pytest.mark.parametrize("name", ON_GPU)
def test_a_gpu_gives_the_same_answer_each_time(name, checkpoint, mels):
    engine = build(name, checkpoint)
    first, *others = (run(engine, name, mels.repeat(9, 1, 1), checkpoint) for _ in range(4))
    assert all(other.tokens == first.tokens and torch.equal(other.languages, first.languages) for other in others)


@pytest.mark.parametrize("name", ON_GPU)
@pytest.mark.parametrize("stage", ["encode", "decode"])
def test_a_full_gpu_raises_torchs_error_and_a_smaller_batch_then_works(name, stage, checkpoint, mels, reference):
    engine = build(name, checkpoint)
    run(engine, name, mels, checkpoint)
    too_many = (mels if stage == "encode" else reference.states.half())[:1].cuda().repeat(512, 1, 1)
    torch.cuda.empty_cache()
    ballast = torch.empty(torch.cuda.mem_get_info()[0] - 2**30, dtype=torch.uint8, device="cuda")
    with pytest.raises(torch.OutOfMemoryError):
        getattr(engine, stage)(too_many, *[checkpoint.task("en", MAX_TOKENS)] * (stage == "decode"))
    torch.cuda.empty_cache()
    assert run(engine, name, mels, checkpoint).tokens == reference.tokens
    del ballast
    torch.cuda.empty_cache()


@pytest.mark.parametrize(
    ("width", "instructions", "setting", "expected"),
    [
        (1280, True, "auto", FastEngine),
        (1280, True, "portable", PortableEngine),
        (1280, False, "auto", PortableEngine),
        (384, True, "auto", PortableEngine),
    ],
)
def test_a_cpu_takes_the_fast_engine_only_where_it_wins(
    width, instructions, setting, expected, checkpoint, monkeypatch
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_vnni": True, "avx512_bf16": instructions})
    settings = ScoringSettings(device="cpu", whisper_engine=setting)
    assert type(load_engine(replace(checkpoint, width=width), settings)) is expected


@pytest.mark.gpu
def test_a_recent_gpu_takes_the_fast_engine(checkpoint):
    engine = load_engine(checkpoint, ScoringSettings())
    assert isinstance(engine, FastEngine) == (torch.cuda.get_device_capability() >= (8, 0))


def test_threads_stay_within_a_containers_quota(checkpoint, monkeypatch):
    before = torch.get_num_threads()
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # joblib takes the least of this and the cgroup's quota
    torch.set_num_threads(2)
    load_engine(checkpoint, ScoringSettings(device="cpu"))
    after = torch.get_num_threads()
    torch.set_num_threads(before)
    assert after == 1
