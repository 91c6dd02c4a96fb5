"""Two PyTorch programs whose values are traced: "resnet" and "training". Each prints a digest."""

import hashlib
import sys

import torch


def resnet() -> torch.Tensor:
    import torchvision

    model = torchvision.models.resnet18().eval().cuda()
    with torch.inference_mode():
        return torch.cat([model(torch.randn(32, 3, 224, 224, device="cuda")) for _ in range(100)])


def training() -> torch.Tensor:
    nn = torch.nn
    model = nn.Sequential(nn.Linear(1024, 2048), nn.GELU(), nn.Linear(2048, 1024), nn.LayerNorm(1024)).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(500):
        x = torch.randn(1024, 1024, device="cuda")
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x), x).backward()
        optimizer.step()
    return model[0].weight.detach()


if __name__ == "__main__":
    torch.manual_seed(0)
    result = {"resnet": resnet, "training": training}[sys.argv[1]]()
    print(hashlib.sha256(result.cpu().numpy().tobytes()).hexdigest())
