"""libFuzzer on the GPU runtime's reading of shaders, and its ordering of graphs."""

from gpu_harness import compile_shader, noise
from harness import fuzz


def test_no_module_breaks_the_reader(w):
    fuzz(w, "gpu", "spirv", compile_shader(w))


def test_no_graph_is_put_in_a_wrong_order(w):
    fuzz(w, "gpu", "order", noise(60))
