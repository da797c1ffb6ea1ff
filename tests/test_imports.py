from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_through_others():
    """import-linter compares siblings, and so misses a cycle through their folder's `__init__.py`."""
    graph = grimp.build_graph("rowmill", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # a cycle raises, and is named
    assert order.index("rowmill.version") < order.index("rowmill")
