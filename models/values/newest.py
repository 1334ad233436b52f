"""TorchScript files from the newest PyTorch that is tested, which the default LibTorch must load."""

# environment: newest
import torch
from torch.jit._trace import trace

from models.support import case, save, write_answers
from models.values.signatures import Ranker, Recurrent, Splitter, features

if __name__ == "__main__":
    torch.manual_seed(0)
    hidden = (torch.randn(1, 2, 4), torch.randn(1, 2, 4))
    calls = {
        "recurrent": (Recurrent(), (torch.randint(10, (2, 5)), torch.rand(3), hidden)),
        "ranker_traced": (trace(Ranker().eval(), (features(2),), strict=False), (features(5),)),
        "splitter": (Splitter(), (["naïve 模型", "😀"],)),
    }
    for name, (module, args) in calls.items():
        model = save(module, f"values/2.16/{name}")
        write_answers(f"values/2.16/{name}", {f"PyTorch {torch.__version__.split('+')[0]}": case(model, *args)})
