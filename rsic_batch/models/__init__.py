"""The networks. They import only torch, timm, transformers, numpy and safetensors."""
