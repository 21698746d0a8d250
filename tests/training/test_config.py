import pytest

from voxscreen.errors import BadInput
from voxscreen.spec import Architecture
from voxscreen.training.config import configure, parse_assignments
from voxscreen.training.corpus.visits import Corpus, Visit

TABLE_II = (
    "n_fft=2048 hop_length=256 n_mels=192 audio_hidden=512 text_hidden=128 attention_hidden=256 cross_hidden=512 "
    "cross_heads=4 head_hidden=192 dropout=0.2 reversal=0.7 learning_rate=2e-05 weight_decay=5e-05 plateau_factor=0.1 "
    "plateau_patience=5 stop_epsilon=0.2 stop_patience=2 max_epochs=100"
)
AUDIO = Corpus("manifest", "")


def config(assignments, corpus=AUDIO):
    return configure(corpus, "paper", parse_assignments(assignments.split()))


def test_the_papers_preset_and_recipe_are_as_published():
    found = config("recipe=paper")
    published = {
        "whisper_model": "openai/whisper-large-v3",
        "text_model": "dbmdz/bert-base-italian-xxl-cased",
        "language": "it",
        "learning_rate": 1e-5,
        "weight_decay": 1e-5,
        "batch_segments": 0,
        "heads": False,
    }
    assert found.architecture == Architecture()
    assert published.items() <= found.flat().items()


def test_every_setting_of_table_ii_can_be_set():
    flat = config(TABLE_II).flat()
    assert all(str(flat[key]) == value for key, value in parse_assignments(TABLE_II.split()).items())


def test_an_english_corpus_is_not_read_with_the_italian_model():
    spec = config("", Corpus("DAIC-WOZ", "", language="en")).spec
    assert (spec.language, spec.text_model.name) == ("en", "FacebookAI/xlm-roberta-large")


def test_a_text_corpus_implies_its_modality():
    corpus = Corpus("manifest", "", visits=[Visit("a", 1, texts=["words"])])
    assert config("language=en", corpus).spec.modality == "text"
    with pytest.raises(BadInput, match="no audio"):
        config("language=en modality=both", corpus)


@pytest.mark.parametrize(
    ("assignment", "words"),
    [
        ("lerning_rate=1", "Did you mean learning_rate"),
        ("reversal", "KEY=VALUE"),
        ("reversal=nan", "reversal"),
        ("recipe=best", "paper, default"),
        ("segment_s=0", "segment_s"),
        ("cross_hidden=10", "multiple of cross_heads"),
        ("language=Italian", "language"),
        ("text_model=", "needs a model"),
        ("clinical_encoder=dam", "needs --language en"),
        ("clinical_encoder=dam language=en recipe=paper", "heads=true"),
        ("folds=clinic", "'speaker' or 'site'"),
    ],
)
def test_a_bad_setting_is_named(assignment, words):
    with pytest.raises(BadInput, match=words):
        config(assignment)


def test_the_fast_preset_reads_with_xlm_roberta_and_has_no_clinical_encoder_unless_asked():
    spec = configure(AUDIO, "fast", {}).spec
    assert (spec.text_model.name, spec.clinical_encoder) == ("FacebookAI/xlm-roberta-large", None)
    encoder = config("language=en clinical_encoder=dam").spec.clinical_encoder
    assert (encoder.name, len(encoder.revision)) == ("KintsugiHealth/dam", 40)
