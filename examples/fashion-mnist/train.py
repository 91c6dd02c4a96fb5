#!/usr/bin/env python3
"""Trains the two networks, and writes their weights.

For the CPU, cnn.bin and mlp.bin have the parameters in order, as raw float32. For the GPU, each network has a
safetensors file in f32 and one in f16.
"""

import argparse
import gzip
import struct
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

DEBIAN_DATA = Path("/usr/share/datasets/fashion-mnist")
SIDE, SCALED_SIDE = 28, 70


def read_idx(folder: Path, name: str) -> torch.Tensor:
    plain = folder / name
    data = plain.read_bytes() if plain.exists() else gzip.decompress((folder / f"{name}.gz").read_bytes())
    shape = struct.unpack_from(f">{data[3]}I", data, 4)
    return torch.frombuffer(bytearray(data[4 + 4 * len(shape) :]), dtype=torch.uint8).reshape(shape)


def read_set(folder: Path, prefix: str) -> tuple[torch.Tensor, torch.Tensor]:
    """Images from 0 to 1, and their labels."""
    images = read_idx(folder, f"{prefix}-images-idx3-ubyte") / 255
    return images, read_idx(folder, f"{prefix}-labels-idx1-ubyte").long()


def scale_up(images: torch.Tensor) -> torch.Tensor:
    """Each pixel takes the nearest one, as in data_set.cpp."""
    nearest = (2 * torch.arange(SCALED_SIDE) + 1) * SIDE // (2 * SCALED_SIDE)
    return images[:, nearest][:, :, nearest].unsqueeze(1)


def make_cnn() -> nn.Module:
    first = [nn.Conv2d(1, 12, 5), nn.ReLU(), nn.MaxPool2d(2)]
    second = [nn.Conv2d(12, 24, 5), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(4704, 32), nn.ReLU(), nn.Linear(32, 10))


def make_mlp() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))


def train(network: nn.Module, images: torch.Tensor, labels: torch.Tensor, epochs: int) -> None:
    batches = [batch for _ in range(epochs) for batch in torch.randperm(len(images)).split(64)]
    optimizer = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=4e-3, total_steps=len(batches))
    for batch in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
        optimizer.step()
        schedule.step()


def accuracy(network: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> float:
    with torch.no_grad():
        guesses = torch.cat([network(batch).argmax(1) for batch in images.split(500)])
    return float((guesses == labels).double().mean())


def stored_tensors(network: nn.Module, channels_last: bool) -> dict[str, torch.Tensor]:
    """With the names and layouts that the networks of layers.toml take."""
    *convolutions, w0, b0, w1, b1 = (parameter.detach() for parameter in network.parameters())
    tensors = dict(zip(["conv1.w", "conv1.bias", "conv2.w", "conv2.bias"], convolutions))
    if convolutions and channels_last:
        tensors |= {name: tensors[name].permute(0, 2, 3, 1) for name in ("conv1.w", "conv2.w")}
        w0 = w0.unflatten(1, (len(tensors["conv2.w"]), -1)).transpose(1, 2).flatten(1)
    return tensors | {"dense.w0": w0, "dense.b0": b0, "dense.w1": w1, "dense.b1": b1}


def write_weights(network: nn.Module, folder: Path, name: str) -> None:
    nn.utils.parameters_to_vector(network.parameters()).detach().numpy().tofile(folder / f"{name}.bin")
    for suffix, dtype in [("f32", torch.float32), ("f16", torch.float16)]:
        tensors = stored_tensors(network, channels_last=dtype == torch.float16)
        converted = {key: tensor.to(dtype).contiguous() for key, tensor in tensors.items()}
        save_file(converted, folder / f"{name}-{suffix}.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=DEBIAN_DATA, help="a folder of IDX files, gzipped or not"
    )
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    try:
        images, labels = read_set(arguments.data, "train")
        test_images, test_labels = read_set(arguments.data, "t10k")
    except FileNotFoundError as error:
        parser.error(f"{error.filename} is missing; install dataset-fashion-mnist, or give --data")

    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, make, prepare, epochs in [("cnn", make_cnn, scale_up, 1), ("mlp", make_mlp, torch.clone, 5)]:
        torch.manual_seed(0)
        network = make()
        train(network, prepare(images), labels, epochs)
        print(f"{name}: {accuracy(network, prepare(test_images), test_labels):.2%} of the test images")
        write_weights(network, arguments.out, name)


if __name__ == "__main__":
    main()
