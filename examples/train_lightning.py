"""train.py in a Lightning Trainer, whose checkpoints then hold the loader's place too.

python examples/train_lightning.py videos/ [--resume runs/checkpoints/NAME.ckpt]
"""

import argparse

import lightning
import torch
from motion import PIPELINE, small_model

import clipaug as ca


class Classifier(lightning.LightningModule):
    def __init__(self, videos):
        super().__init__()
        self.videos, self.model = videos, small_model(len(videos.classes))

    def train_dataloader(self):
        # Here the rank's device is known, which lets the loader finish the pipeline on it.
        options = {"batch_size": 16, "shuffle": True, "drop_last": True, "seed": 0}
        return ca.ClipLoader(self.videos, PIPELINE, device=self.device, **options)

    def training_step(self, batch):
        clips, labels = batch
        loss = torch.nn.functional.cross_entropy(self.model(clips), labels)
        self.print(f"step {self.global_step}: loss {loss:.4f}")
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.02)


def main(arguments=None):
    parser = argparse.ArgumentParser()
    parser.add_argument("videos")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--output", default="runs")
    parser.add_argument("--resume")
    options = parser.parse_args(arguments)

    torch.manual_seed(0)
    trainer = lightning.Trainer(
        max_steps=options.steps,
        default_root_dir=options.output,
        callbacks=lightning.pytorch.callbacks.ModelCheckpoint(every_n_train_steps=2),
        logger=False,
        enable_progress_bar=False,
    )
    trainer.fit(Classifier(ca.VideoDataset.from_folder(options.videos)), ckpt_path=options.resume)


if __name__ == "__main__":
    main()
