from depool_ray.cli import app

app(prog_name="depool-ray")
