"""Speaks sentences with espeak-ng, since the benchmarks come with no recordings."""

import io
import subprocess
import wave

import numpy as np

from peer_cli import Array

SAMPLE_RATE = 16000


def speak(sentence: str, seconds: int) -> Array:
    """Cut off, or followed by silence, to last that long."""
    command = ["espeak-ng", "--stdout"]
    spoken = subprocess.run(command, input=sentence.encode(), capture_output=True, check=True)
    with wave.open(io.BytesIO(spoken.stdout)) as recording:
        rate = recording.getframerate()
        sound = np.frombuffer(recording.readframes(seconds * rate), np.int16) / 2**15
    positions = np.linspace(0, seconds * rate, seconds * SAMPLE_RATE, endpoint=False)
    return np.asarray(np.interp(positions, np.arange(sound.size), sound, right=0), np.float32)
