"""Yardsticks: simple features with named columns, which a larger model has to beat.

To add one, write a file here that makes a `Yardstick`, and list it below.
"""

from depool_ray.backbones.yardsticks.acoustic import ACOUSTIC
from depool_ray.backbones.yardsticks.silence import SILENCE
from depool_ray.backbones.yardsticks.tfidf import TFIDF
from depool_ray.backbones.yardsticks.timing import TIMING
from depool_ray.backbones.yardsticks.voice_prints import VOICE_PRINTS

YARDSTICKS = {yardstick.name: yardstick for yardstick in (ACOUSTIC, TIMING, TFIDF)}
OF_CONTROLS = {yardstick.name: yardstick for yardstick in (SILENCE, VOICE_PRINTS)}
"""Extracted in the same way, but a grid cannot name them as backbones."""
