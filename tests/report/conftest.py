import pytest


@pytest.fixture
def without_rendering(monkeypatch):
    """Figures are still drawn, but not rendered, which is most of a small report's time."""

    def draw_only(draw, caveats):
        draw()
        return {"png": b"picture", "pdf": b"picture"}

    monkeypatch.setattr("depool_ray.report.canvas.export", draw_only)
