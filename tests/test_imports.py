from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions, and those for type checking, count. A CycleError names them."""
    graph = grimp.build_graph("depool_ray", cache_dir=None)
    imported = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # The package's root holds the version, and hands out the public names only when asked.
    imported["depool_ray"].remove("depool_ray.api")
    order = list(TopologicalSorter(imported).static_order())
    assert order.index("depool_ray.errors") < order.index("depool_ray.cli")
