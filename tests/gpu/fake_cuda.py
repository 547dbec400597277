"""A CUDA device for any machine: real CPU tensors that say they are on it, and keep its rules."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to", "view_as"}


def on_gpu(tensor):
    # The mark is on the memory, so views and parameters share it.
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def _is_cuda(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


def _tensors(tree):
    return [each for each in tree_leaves(tree) if isinstance(each, Tensor)]


def _marked(result):
    for tensor in _tensors(result):
        tensor.untyped_storage().on_gpu = True
    return result


class FakeCuda(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if name == "__get__" and on_gpu(args[0]):
            said = {"device": CUDA, "is_cuda": True, "is_cpu": False}
            if (attribute := getattr(function.__self__, "__name__", "")) in said:
                return said[attribute]
        if name in ("to", "cpu"):
            return self._moved(function, name, args, kwargs)
        if _is_cuda(kwargs.get("device")) and name != "_parse_to":
            return _marked(function(*args, **kwargs | {"device": CPU}).clone())
        tensors = _tensors((args, kwargs))
        if not any(map(on_gpu, tensors)) or name in _MAY_MIX:
            return function(*args, **kwargs)
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda tensor to numpy")
        if name in ("__getitem__", "__setitem__") and on_gpu(args[0]):
            # A GPU's tensor takes indices from the host, and a slice of it takes values too.
            tensors = _tensors(args[2:]) if _tensors(args[1]) else []
        elif name == "__setitem__":
            tensors = _tensors(args[:2]) if not _tensors(args[1]) else tensors
            if not any(map(on_gpu, tensors)):
                return function(*args, **kwargs)
        if any(tensor.dim() and not on_gpu(tensor) for tensor in tensors):
            raise RuntimeError(f"{name} found tensors on two devices, cuda and cpu")
        result = function(*args, **kwargs)
        return result if kwargs.get("device") else _marked(result)

    def _moved(self, function, name, args, kwargs):
        tensor, given = args[0], [*args[1:], *kwargs.values()]
        places = [
            on_gpu(each) if isinstance(each, Tensor) else _is_cuda(each)
            for each in given
            if isinstance(each, str | torch.device | Tensor)
        ]
        to_gpu = name == "to" and (places[0] if places else on_gpu(tensor))
        args = [CPU if _is_cuda(each) else each for each in args]
        result = function(*args, **{k: CPU if _is_cuda(v) else v for k, v in kwargs.items()})
        result = result.clone() if to_gpu != on_gpu(tensor) else result
        return _marked(result) if to_gpu else result
