"""Writes samples in the formats that clinics upload."""

import io

import av
import numpy as np

from voxscreen.spec import SAMPLE_RATE


def encode(*tracks, format, codec, rate=SAMPLE_RATE, pauses=(), **options):
    """Return a file with a track for each array of (samples,) or (samples, 2). `options` go to the muxer.

    Each of `pauses` is a time in the samples, and the seconds by which the timestamps jump there.
    """
    buffer = io.BytesIO()
    with av.open(buffer, "w", format, options=options) as container:
        layouts = ["mono" if track.ndim == 1 else "stereo" for track in tracks]
        streams = [container.add_stream(codec, rate=rate, layout=layout, bit_rate=48_000) for layout in layouts]

        def mux(packets):
            for packet in packets:
                jump = sum(jump_s for at_s, jump_s in pauses if packet.pts * packet.time_base >= at_s)
                packet.pts = packet.dts = packet.pts + round(jump / packet.time_base)
                container.mux(packet)

        for stream, track, layout in zip(streams, tracks, layouts, strict=True):
            for at in range(0, len(track), SAMPLE_RATE):
                block = np.array(track[at : at + SAMPLE_RATE], np.float32).reshape(1, -1)
                frame = av.AudioFrame.from_ndarray(block, format="flt", layout=layout)
                frame.sample_rate, frame.pts = SAMPLE_RATE, at
                mux(stream.encode(frame))
            mux(stream.encode(None))
    return buffer.getvalue()
