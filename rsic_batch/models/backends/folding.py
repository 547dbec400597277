"""Fold BatchNorm into the convolutions before it, for inference."""

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from rsic_batch.models.encoder import Backbone


@torch.no_grad()
def fold_batch_norms(backbone: Backbone) -> Backbone:
    """In place. Pairs are found by watching one pass, so any timm CNN works."""
    outputs: list[tuple[nn.Conv2d, Tensor]] = []
    pairs: dict[str, nn.Conv2d] = {}
    names = {module: name for name, module in backbone.named_modules()}

    def watch(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(module, nn.Conv2d):
            outputs[:] = [(module, output)]
        elif outputs and outputs[0][1] is inputs[0] and _is_plain(outputs[0][0]):
            pairs[names[module]] = outputs[0][0]

    watched = [module for module in names if isinstance(module, nn.Conv2d | nn.BatchNorm2d)]
    if not any(isinstance(module, nn.BatchNorm2d) for module in watched):
        return backbone
    hooks = [module.register_forward_hook(watch) for module in watched]
    backbone.eval()(torch.zeros(1, 64, 64, 3, device=backbone.mean.device))
    for hook in hooks:
        hook.remove()

    for name, convolution in pairs.items():
        norm = backbone.get_submodule(name)
        statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        convolution.weight, convolution.bias = fuse_conv_bn_weights(
            convolution.weight,
            convolution.bias,
            *statistics,  # type: ignore[arg-type]
        )
        # timm's BatchNorm layers may carry the activation that follows them.
        backbone.set_submodule(name, getattr(norm, "act", nn.Identity()))
    return backbone


def _is_plain(convolution: nn.Conv2d) -> bool:
    """Weight-standardised convolutions would undo the scaling."""
    return "Std" not in type(convolution).__name__
