"""`python -m depool_ray` is the `depool-ray` command."""

from depool_ray.cli import app

app(prog_name="depool-ray")
