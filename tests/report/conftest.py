import pytest


@pytest.fixture
def without_rendering(monkeypatch):
    """Draw each figure, but skip the slow step of making its file."""

    def draw_only(draw, caveats, suffixes):
        draw()
        return dict.fromkeys(suffixes, b"picture")

    monkeypatch.setattr("depool_ray.report.figures.canvas.export", draw_only)
