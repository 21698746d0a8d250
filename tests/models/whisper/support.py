"""Speech at another pace."""

import av
import numpy as np

from voxscreen.spec import SAMPLE_RATE


def slowed(samples, tempo):
    """Return float32 `samples` at `tempo` times their speed, and at the same pitch."""
    graph = av.filter.Graph()
    source = graph.add_abuffer(format="flt", sample_rate=SAMPLE_RATE, layout="mono")
    graph.link_nodes(source, graph.add("atempo", str(tempo)), graph.add("abuffersink")).configure()
    frame = av.AudioFrame.from_ndarray(samples[None].copy(), format="flt", layout="mono")
    frame.sample_rate = SAMPLE_RATE
    graph.push(frame)
    graph.push(None)
    blocks = []
    try:
        while True:
            blocks.append(graph.pull().to_ndarray()[0])
    except EOFError:
        return np.concatenate(blocks)
