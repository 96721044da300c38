"""Arrays and tensors go in and come out with the same bits."""

import numpy as np
import pytest
import spmdrun
import torch

pytestmark = pytest.mark.filterwarnings("error")


def identity(source="shape: [2, 3]", top=""):
    return f"mesh: 2\n{top}\ninputs:\n  x: {{{source}, placement: replicated}}\noutputs: [x]\n"


def output(program, x, **options):
    result = spmdrun.run(program, {"x": x}, **options)
    result.raise_for_verdict()
    return result.outputs["x"]


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


THIRDS = np.arange(6).reshape(2, 3) / 3
LAYERS = """
    mesh: 2
    inputs:
      layers: {count: 2, shape: [2], placement: sharded(0), fields: {up: {}, down: {}}}
    outputs: [layers]
"""


@pytest.mark.parametrize(
    "x",
    [
        THIRDS,
        THIRDS.astype(np.float32),
        THIRDS.astype(np.float16),
        np.arange(6).reshape(2, 3) + 2**60,
        *(np.arange(6, dtype=dtype).reshape(2, 3) for dtype in (np.int32, np.int8, np.uint8)),
        THIRDS > 1,
    ],
    ids=lambda x: x.dtype.name,
)
def test_an_input_keeps_its_type(x):
    assert_same(output(identity(), x), x)
    assert_same(output(identity(), torch.from_numpy(x)), x)


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(THIRDS),
        np.repeat(THIRDS[::-1], 2, axis=1)[::-1, ::2],
        THIRDS.astype(">f8"),
        torch.tensor(THIRDS.T).contiguous().T,
        torch.nn.Parameter(torch.tensor(THIRDS)),
        torch.tensor(THIRDS, requires_grad=True) * 1,
    ],
    ids=["column-major", "strided", "big-endian", "transposed", "parameter", "with a graph"],
)
def test_any_layout_in_memory_gives_the_same_values(x):
    assert_same(output(identity(), x), THIRDS)


@pytest.mark.parametrize("x", [np.float64(0.1), np.array(0.1), torch.tensor(0.1, dtype=torch.float64)])
def test_no_dimensions(x):
    assert_same(output(identity("shape: []"), x), np.array(0.1))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2], ids=str)
def test_every_value_of_a_type_that_numpy_lacks_comes_back_as_float32(dtype):
    bits = torch.int16 if dtype.itemsize == 2 else torch.int8
    x = torch.arange(256**dtype.itemsize).to(bits).view(dtype)
    assert_same(output(identity("data: 0"), x, verify=False), x.float().numpy())


def test_the_rest_of_the_program_takes_the_type_that_was_given():
    program = """
        mesh: 2
        inputs:
          third: {data: 0.3333333333333333, placement: replicated}
          x: {shape: [2, 3], placement: sharded(0)}
          small: {shape: [2, 3], placement: sharded(0)}
        steps:
          - y: x * third + ones([3])
        outputs: [y, small]
    """
    outputs = spmdrun.run(program, {"x": THIRDS, "small": THIRDS.astype(np.float16)}).outputs
    assert list(outputs) == ["y", "small"]
    np.testing.assert_allclose(outputs["y"], THIRDS / 3 + 1, rtol=1e-15, strict=True)
    assert_same(outputs["small"], THIRDS.astype(np.float16))


@pytest.mark.parametrize("program", [identity(top="dtype: f32"), identity("shape: [2, 3], dtype: f32")])
def test_a_type_that_the_program_states_rounds_with_a_warning(program):
    with pytest.warns(UserWarning, match="x was given as f64, and is rounded to f32") as warnings:
        assert_same(output(program, THIRDS), THIRDS.astype(np.float32))
    assert warnings[0].filename == __file__
    exact = THIRDS.astype(np.float16)
    assert_same(output(program, exact), exact.astype(np.float32))


def test_the_dtype_argument_converts_floats_with_no_warning():
    assert_same(output(identity(), THIRDS, dtype="bf16"), torch.tensor(THIRDS).bfloat16().float().numpy())


def test_lists_and_dicts_of_arrays_and_of_tensors_that_share_memory():
    weights = torch.arange(4.0)
    layers = [{"up": weights[:2], "down": weights[:2]}, {"up": weights[2:], "down": np.float32([8, 9])}]
    outputs = spmdrun.run(LAYERS, {"layers": layers}).outputs
    want = {"layers[0].up": [0, 1], "layers[0].down": [0, 1], "layers[1].up": [2, 3], "layers[1].down": [8, 9]}
    assert {name: array.tolist() for name, array in outputs.items()} == want
    again = spmdrun.run(LAYERS, outputs, seed=1).outputs
    assert {name: array.tolist() for name, array in again.items()} == want


def test_a_state_dict():
    layers = torch.nn.ModuleList(
        torch.nn.ParameterDict({"up": torch.randn(2), "down": torch.randn(2)}) for _ in range(2)
    )
    outputs = spmdrun.run(LAYERS, {"layers": layers.state_dict()}).outputs
    assert_same(outputs["layers[1].down"], layers[1]["down"].detach().numpy())


def test_a_path_is_read_as_on_the_command_line(tmp_path):
    np.save(tmp_path / "x.npy", THIRDS)
    assert_same(output(identity(), tmp_path / "x.npy"), THIRDS.astype(np.float32))


LAYER = {"up": np.ones(2), "down": np.ones(2)}


@pytest.mark.parametrize(
    "inputs, words",
    [
        ({"layers": [LAYER]}, "no tensor `layers[1].up`"),
        ({"layers": []}, "no tensor `layers[0].up`"),
        ({"layers": [LAYER] * 3}, "names layers[2].up, but the program has no such input"),
        ({"layers": [LAYER, {**LAYER, "gate": np.ones(2)}]}, "names layers[1].gate"),
        ({"layers": np.ones(2)}, "layers"),
        ({"layer": [LAYER] * 2}, "no such input"),
        ({"layers[0].up": np.ones(3)}, "has the shape [2]"),
    ],
)
def test_a_tree_that_does_not_fit_is_refused(inputs, words):
    result = spmdrun.run(LAYERS, inputs)
    assert result.verdict == "refused"
    assert words in str(result)


@pytest.mark.parametrize(
    "x, words",
    [
        ([[1.0, 2.0]], r"x\[0\]\[0\] is of type float"),
        (None, "is of type NoneType"),
        (np.ones(2, complex), "complex128"),
        (np.ones(2, np.longdouble), "float128"),
        (np.array([None]), "object"),
        (torch.ones(2, dtype=torch.complex64), "complex64"),
        (torch.ones(2).to_sparse(), "dense"),
        (torch.ones(2, device="meta"), "with values"),
    ],
)
def test_what_is_no_tensor_of_the_language_raises(x, words):
    with pytest.raises(TypeError, match=words):
        spmdrun.run(identity(), {"x": x})
