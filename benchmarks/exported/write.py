"""Writes the models into a folder: `write.py FOLDER`.

It needs torch, torchvision, onnxscript and huggingface_hub, and nothing of TuneHub.
"""

import shutil
import sys
from pathlib import Path

import torch
import torchvision
from huggingface_hub import hf_hub_download


def export(network: torch.nn.Module, shape: tuple[int, ...], path: Path) -> None:
    # With the statistics that it starts with, a deep network's output hardly depends on its input.
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.rand(4, *shape[1:]) * 2 - 1)
    torch.onnx.export(network.eval(), (torch.rand(shape),), path)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    image, layer = (
        (1, 3, 224, 224),
        torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True),
    )
    export(torchvision.models.resnet18(), image, folder / "resnet18.onnx")
    export(torchvision.models.mobilenet_v3_small(), image, folder / "mobilenet-v3.onnx")
    export(torch.nn.TransformerEncoder(layer, 2), (1, 64, 256), folder / "encoder.onnx")
    quantized = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    shutil.copy(quantized, folder / "minilm-int8.onnx")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
