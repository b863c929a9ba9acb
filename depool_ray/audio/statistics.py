"""The statistics of recording conditions by name, for the recording baseline and the report."""

from typing import NamedTuple


class Statistic(NamedTuple):
    """One number that describes how audio was recorded."""

    family: str
    """What a report calls it, together with its kin."""
    description: str
    step: float
    """What it is rounded to. A finer difference is no fault, and may be a trace of the voice."""


NOISE_BANDS = (
    (15, 65),
    (65, 300),
    (300, 1000),
    (1000, 2000),
    (2000, 3400),
    (3400, 4500),
    (4500, 6000),
    (6000, 7400),
    (7400, 8000),
)
TELEPHONE_BANDS = slice(2, 5)


def noise_band_name(low: int, high: int) -> str:
    """The name of the statistic for the noise in one of NOISE_BANDS."""
    return f"noise_{low}_{high}_hz"


STATISTICS = {
    "level": Statistic("level", "the level of loud speech, in dB", 1),
    "noise": Statistic("background noise", "the noise floor in the telephone band, in dB", 1),
    **{
        noise_band_name(low, high): Statistic(
            "background noise" if high <= 3400 else "high-frequency noise or bandwidth",
            f"the noise floor from {low} to {high} Hz, in dB above `noise`",
            1,
        )
        for low, high in NOISE_BANDS
    },
    "cutoff": Statistic("bandwidth", "the frequency above which a filter leaves nothing", 250),
    "notch": Statistic("microphone or room", "the deepest dip in the spectrum, in dB", 1),
    "ripple": Statistic("microphone or room", "the ripple that a short echo leaves, in dB", 0.25),
    "sample_rate": Statistic("sample rate", "the file's rate, in octaves above 16 kHz", 0.01),
    "lossy_codec": Statistic("encoding", "1 for a codec such as MP3, and otherwise 0", 0.01),
    "bit_depth": Statistic("encoding", "the bits that the samples use, up to 16", 0.5),
    "spectral_holes": Statistic("encoding", "the share of bands that a codec emptied (log)", 0.1),
    "hum_50_hz": Statistic("hum", "how far 50 Hz stands out, in dB", 1),
    "hum_60_hz": Statistic("hum", "how far 60 Hz stands out, in dB", 1),
    "steady_tone": Statistic("hum", "how far any other buzz or whine stands out, in dB", 1),
    "clipping": Statistic("clipping", "the share of samples at the peak (log)", 0.2),
    "dc_offset": Statistic("DC offset", "the mean sample against the level, in dB", 2),
    "digital_silence": Statistic("digital silence", "1 if over 2% is digital silence", 0.1),
    "clicks": Statistic("clicks", "clicks a second (log)", 0.1),
    "reverberation": Statistic("reverberation", "how much slower sound dies than starts", 0.1),
}
