"""Scoring new recordings or texts with a run's trained models. No Ray, and no pickle."""

from depool_ray.prediction.scoring import DISCLAIMER, predict

__all__ = ["DISCLAIMER", "predict"]
