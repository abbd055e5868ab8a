"""With a newer Python, and PyTorch."""

import pytest
from installed import Environment, find_setting, list_orders

ORDERS = list_orders("torch", "onnxruntime", "onnx")
PREAMBLE = """
import numpy as np, qopt, torch
from torch import nn
torch.manual_seed(0)

def check(got, expected):
    expected = expected.detach().numpy()
    assert got.shape == expected.shape
    assert np.linalg.norm(got - expected) < 0.1 * np.linalg.norm(expected)

def refuse(cause, *arguments):
    try:
        qopt.quantize(*arguments)
        raise SystemExit("no error")
    except qopt.Error as error:
        assert cause in str(error), error
"""


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    python = find_setting("QOPT_NEIGHBOURS") / "bin/python"
    return Environment(tmp_path_factory.mktemp("torch"), python, inherits=True)


@pytest.mark.parametrize("order", ORDERS)
def test_beside_its_neighbours(env, order):
    env.python(ORDERS[order])


def test_pytorch_stays_optional(env):
    env.python("import sys, qopt; assert 'torch' not in sys.modules")


def test_a_module_in_training_with_each_form_of_samples(env):
    env.python(f"""{PREAMBLE}
from torch.utils.data import DataLoader, TensorDataset
net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(), nn.Flatten(),
                    nn.Linear(288, 10))
net[1].eval()
images = torch.randn(32, 3, 8, 8)
data = TensorDataset(images, torch.arange(32))
loaders = DataLoader(data, 5), iter(DataLoader(data, 1))
for samples in *loaders, data, images, images.double().numpy():
    result = qopt.quantize(net, samples)
    assert net.training and not net[1].training
    assert result.inputs[0].shape == (None, 3, 8, 8)
    assert result.report["calibration_samples"] + result.report["sqnr_samples"] == 32
    assert result.report["int8_mac_fraction"] == 1
    got = result.compile()(images[:7].requires_grad_())["output"]
    check(got, net.eval()(images[:7]))
    net.train()[1].eval()
result.save("from_torch.onnx")
""")


def test_named_inputs_and_outputs_of_any_length(env):
    env.python(f"""{PREAMBLE}
class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(50, 32), nn.Linear(32, 16)

    def forward(self, ids, unused=None, mask=None, labels=None):
        assert labels is None
        tags = self.head(self.words(ids)) * mask[..., None]
        return {{"tags": tags, "total": tags.sum(1)}}

def sentence(batch, length):
    return {{"mask": torch.ones(batch, length), "ids": torch.randint(50, (batch, length))}}

net = Tagger()
result = qopt.quantize(net, [sentence(2, 4 + n) | {{"labels": torch.zeros(2)}} for n in range(16)])
inputs = sentence(3, 40)
got = result.compile()(inputs)
for name, expected in net(**inputs).items():
    check(got[name], expected)
""")


def test_single_samples_get_a_batch_axis_though_the_module_takes_them(env):
    env.python(f"""{PREAMBLE}
rows, images = torch.randn(16, 16), torch.randn(16, 3, 8, 8)
for net, samples, inputs in [
    (nn.Linear(16, 4).bfloat16(), torch.utils.data.TensorDataset(rows, torch.arange(16)), rows),
    (torch.compile(nn.Sequential(nn.Conv2d(3, 4, 3), nn.Softmax(1))), list(images), images),
]:
    got = qopt.quantize(net, samples).compile()(inputs[:5])["output"]
    check(got, getattr(net, "_orig_mod", net).float()(inputs[:5]))
""")


def test_what_cannot_be_exported_is_a_clear_error(env):
    env.python(f"""{PREAMBLE}
class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum().item() > 0 else -x

class Masked(nn.Module):
    def forward(self, x, mask=None):
        return x if mask is None else x * mask

refuse("the module's 'mask'", Masked(), [(torch.ones(2, 4), torch.ones(2, 1))])
refuse("TorchScript", torch.jit.trace(nn.ReLU(), torch.ones(2)), torch.ones(8, 5))
refuse("at least one sample", nn.Linear(4, 4), [])
refuse("needs its samples", nn.Linear(4, 4))
refuse("fails on the first sample", nn.Linear(4, 4), torch.ones(8, 5))
refuse("PyTorch cannot export", Branching(), torch.ones(8, 5))
""")
