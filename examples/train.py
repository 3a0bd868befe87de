"""Train a small video model on a folder of videos for each class.

python examples/motion.py videos/    # or bring your own
python examples/train.py videos/
"""

import argparse

import torch
from motion import PIPELINE, small_model

import clipaug as ca


def main(arguments=None):
    parser = argparse.ArgumentParser()
    parser.add_argument("videos")
    parser.add_argument("--epochs", type=int, default=15)
    options = parser.parse_args(arguments)

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    videos = ca.VideoDataset.from_folder(options.videos)
    loader = ca.ClipLoader(
        videos, PIPELINE, batch_size=16, shuffle=True, drop_last=True, device=device
    )
    if not len(loader):
        parser.error(f"{options.videos} has too few videos for a batch of {loader.batch_size}.")
    print(loader.setup)
    model = small_model(len(videos.classes)).to(device)
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for epoch in range(options.epochs):
        total = 0.0
        for clips, labels in loader:
            loss = torch.nn.functional.cross_entropy(model(clips), labels)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.detach()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}, {loader.waiting}")


if __name__ == "__main__":
    main()
