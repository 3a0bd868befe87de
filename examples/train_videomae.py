"""Fine-tune a tiny VideoMAE with Hugging Face's Trainer, on a folder of videos for each class.

python examples/motion.py videos/    # or bring your own
python examples/train_videomae.py videos/ [--resume runs/checkpoint-20]

The tiny model starts from random weights. To start from a published one, pass its folder or its
name on the Hub, such as --model MCG-NJU/videomae-base.
"""

import argparse

import torch
import transformers
from torch.utils.data import random_split

import clipaug as ca

TINY = {
    "image_size": 32,
    "patch_size": 8,
    "num_frames": 4,
    "hidden_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 128,
}


def make_model(name, classes):
    kind, labels = transformers.VideoMAEForVideoClassification, dict(enumerate(classes))
    if name:
        return kind.from_pretrained(name, id2label=labels, ignore_mismatched_sizes=True)
    return kind(transformers.VideoMAEConfig(id2label=labels, **TINY))


def accuracy(result):
    return {"accuracy": (result.predictions.argmax(1) == result.label_ids).mean()}


def main(arguments=None):
    parser = argparse.ArgumentParser()
    parser.add_argument("videos")
    parser.add_argument("--model")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--output", default="runs")
    parser.add_argument("--resume")
    options = parser.parse_args(arguments)

    transformers.set_seed(0)
    videos = ca.VideoDataset.from_folder(options.videos)
    train, validation = random_split(videos, [0.8, 0.2], torch.Generator().manual_seed(0))
    model = make_model(options.model, videos.classes)
    shape = {"num_frames": model.config.num_frames, "size": model.config.image_size}
    if options.model:
        augment = ca.recipes.videomae(**shape, layout="TCHW")
        centre = ca.recipes.videomae(False, **shape, crops=1, layout="TCHW")
    else:  # RandAugment's turns would be too much for so small a model
        centre = ca.recipes.videomae(False, **shape, stride=2, crops=1, layout="TCHW")
        random = [ca.RandomTemporalCrop(4, 2, if_short="loop"), ca.RandomResizedCrop(32, (0.6, 1))]
        augment = ca.Compose([*random, *centre.transforms[3:]])

    settings = transformers.TrainingArguments(
        options.output,
        num_train_epochs=options.epochs,
        learning_rate=1e-4 if options.model else 2e-3,
        logging_steps=20,
        save_steps=20,
        save_total_limit=2,
        report_to="none",
    )
    trainer = transformers.Trainer(
        model,
        settings,
        train_dataset=ca.ClipLoader(train, augment, batch_size=8, shuffle=True),
        eval_dataset=ca.ClipLoader(validation, centre, batch_size=8),
        compute_metrics=accuracy,
    )
    ca.use_loaders(trainer)
    trainer.train(resume_from_checkpoint=options.resume)
    metrics = trainer.evaluate()
    if trainer.is_world_process_zero():
        print(f"accuracy {metrics['eval_accuracy']:.2f} on {len(validation)} videos")


if __name__ == "__main__":
    main()
