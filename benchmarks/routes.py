"""The routes that `benchmarks.scoring` compares. Each loads its models, and returns a run that gives transcripts."""

import io
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

import librosa
import numpy as np
import torch
import transformers
from faster_whisper import BatchedInferencePipeline, WhisperModel, decode_audio
from scipy.io import wavfile

from benchmarks import random_models
from voxscreen.models import collector, screener
from voxscreen.models.audio.decode import decode
from voxscreen.models.ensemble import Ensemble
from voxscreen.models.features.extractor import FeatureExtractor
from voxscreen.models.network import Network, collate
from voxscreen.models.pretrained import fetch
from voxscreen.models.segments import cut
from voxscreen.models.speakers.patient import Selection
from voxscreen.models.speech import find_speech
from voxscreen.models.whisper.checkpoint import read_checkpoint
from voxscreen.models.whisper.convert import converted
from voxscreen.models.whisper.fast import FastEngine
from voxscreen.models.whisper.portable import PortableEngine
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE, Architecture, Spec


@dataclass(frozen=True)
class Job:
    recording: bytes
    clinician_voice: bytes | None
    spec: Spec
    settings: ScoringSettings
    device: torch.device
    scratch: Path

    @property
    def selection(self) -> Selection:
        return Selection(clinician_voice=self.clinician_voice and io.BytesIO(self.clinician_voice))

    @cached_property
    def patients_speech(self) -> bytes:
        """As a WAV. The other routes cannot find it, so they are given it."""
        audio = decode([io.BytesIO(self.recording)], max_s=self.settings.max_audio_s)
        file = io.BytesIO()
        wavfile.write(file, SAMPLE_RATE, find_speech(audio, self.selection, self.settings).samples.astype(np.float32))
        return file.getvalue()


class Stopwatch:
    """Adds up the milliseconds of each stage, waiting for the GPU at its end."""

    def __init__(self) -> None:
        self.ms: Counter[str] = Counter()

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        self.ms[stage] += 0  # stages are listed in the order in which they start
        start = time.perf_counter()
        yield
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        self.ms[stage] += 1000 * (time.perf_counter() - start)


Run = Callable[[Stopwatch], list[str]]


def paper(job: Job) -> Run:
    """Transformers' Whisper, librosa, BERT a segment at a time and one network, with no checks."""
    spec, device, batch_size = job.spec, job.device, job.settings.batch_size
    checkpoint, speech = read_checkpoint(spec.whisper_model), job.patients_speech
    whisper = checkpoint.load().to(device, torch.float16 if device.type == "cuda" else torch.float32)
    front = transformers.WhisperFeatureExtractor(checkpoint.n_mels)
    tokenizer = transformers.AutoTokenizer.from_pretrained(fetch(spec.text_model))
    bert = transformers.AutoModel.from_pretrained(fetch(spec.text_model)).to(device)
    network = Network(Architecture(), {"audio": 3 * spec.n_mels, "text": bert.config.hidden_size}).to(device).eval()

    def transcribe(pieces: list[np.ndarray]) -> list[str]:
        mels = front(pieces, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features.to(device, whisper.dtype)
        tokens = whisper.generate(mels, language=spec.language, task="transcribe", max_new_tokens=spec.max_tokens)
        return checkpoint.tokenizer.decode_batch(tokens.tolist())

    def hear(piece: np.ndarray) -> torch.Tensor:
        power = librosa.feature.melspectrogram(y=piece, sr=SAMPLE_RATE, n_fft=spec.n_fft, hop_length=spec.hop_length)
        mel = librosa.power_to_db(power, ref=np.max)
        return torch.from_numpy(np.vstack([mel, librosa.feature.delta(mel), librosa.feature.delta(mel, order=2)]).T)

    def read(text: str) -> torch.Tensor:
        return bert(**tokenizer(text, truncation=True, return_tensors="pt").to(device)).last_hidden_state[0]

    @torch.no_grad()
    def run(watch: Stopwatch) -> list[str]:
        with watch("decoding"):
            samples, _ = librosa.load(io.BytesIO(speech), sr=SAMPLE_RATE)
            pieces = [samples[start:end] for start, end in cut(len(samples), spec.segment_s)]
        texts = []
        for at in range(0, len(pieces), batch_size):
            batch = pieces[at : at + batch_size]
            with watch("transcription"):
                texts += transcribe(batch)
            with watch("features"):
                segments = [{"audio": hear(x), "text": read(text)} for x, text in zip(batch, texts[at:], strict=True)]
            with watch("network"):
                network(collate(segments, device))
        return texts

    hear(np.ones(SAMPLE_RATE, np.float32))  # librosa compiles on first use
    return run


def faster_whisper(job: Job) -> Run:
    """Transcription alone: batched, greedy, int8 or float16, with no voice detection and no timestamps."""
    spec = job.spec
    checkpoint = read_checkpoint(spec.whisper_model)
    folder = converted(checkpoint, job.settings)
    files = {name: (checkpoint.folder / name).read_bytes() for name in ("tokenizer.json", "preprocessor_config.json")}
    files |= {path.name: path.read_bytes() for path in folder.iterdir()}
    model = WhisperModel(str(folder), job.device.type, cpu_threads=torch.get_num_threads(), files=files)
    samples = decode_audio(io.BytesIO(job.patients_speech))
    clips = [{"start": start / SAMPLE_RATE, "end": end / SAMPLE_RATE} for start, end in cut(len(samples), 30)]

    def run(watch: Stopwatch) -> list[str]:
        with watch("transcription"):
            segments, _ = BatchedInferencePipeline(model).transcribe(
                samples,
                language=spec.language,
                beam_size=1,
                temperature=0,
                without_timestamps=True,
                suppress_tokens=[-1, checkpoint.languages[spec.language]],
                clip_timestamps=clips,
                batch_size=job.settings.batch_size,
                max_new_tokens=2 * spec.max_tokens - 4,  # it writes half of this and the prompt's four together
            )
            return [segment.text for segment in segments]

    return run


def voxscreen(job: Job) -> Run:
    """The whole job as a worker runs it: every check, speaker finding, and five folds."""
    scorer = screener.Screener(random_models.bundle(job.spec, job.scratch / "bundle", job.settings), job.settings)
    scorer.warm_up()
    stages = [
        (collector, "decode", "decoding"),
        (collector, "find_speech", "finding the patient"),
        (scorer.models.preprocessor, "transcribe", "transcription"),
        *((engine, "encode", "  of which the encoder") for engine in (FastEngine, PortableEngine)),
        *((engine, "decode", "  of which the decoder") for engine in (FastEngine, PortableEngine)),
        (FeatureExtractor, "extract", "features"),
        (Ensemble, "logits", "five networks"),
    ]

    def run(watch: Stopwatch) -> list[str]:
        with ExitStack() as stack:
            for owner, name, stage in stages:
                stack.enter_context(patch.object(owner, name, watch(stage)(getattr(owner, name))))
            result = scorer.screen([io.BytesIO(job.recording)], job.selection)
        if result.reasons:
            raise SystemExit(result.reasons[0].message)
        return [segment.transcript for segment in result.segments]

    return run


ROUTES: dict[str, Callable[[Job], Run]] = {"paper": paper, "faster-whisper": faster_whisper, "voxscreen": voxscreen}
