"""Checks under Accelerate and Trainer, for any number of ranks.

`python -m tests.loader.under_accelerate FOLDER` runs them all as one rank of several.
"""

import itertools
import os
import sys
from pathlib import Path

import accelerate
import pytest
import torch
import transformers
from torch.utils.data import BatchSampler, DistributedSampler, IterableDataset

import clipaug as ca
from tests.loader.common import AUG, CLIP, INLINE, Same


class Stream(IterableDataset):
    def __iter__(self):
        return ((CLIP, index) for index in range(11))


def new_accelerator(**options):
    return accelerate.Accelerator(cpu=True, **options)


def check_metrics_count_each_sample_once(folder):
    accelerator = new_accelerator()
    orders = [{}, {"sampler": range(11)}, {"dataset": Stream(), "shard": "pad"}]
    cases = [order | {"batch_size": size} for order in orders for size in (1, 2, 4, 16)]
    given = [[index] for index in range(11)], BatchSampler(range(11), 2, False)
    for case in [*cases, *({"batch_sampler": sampler} for sampler in given)]:
        options = {"dataset": Same(11), "transform": AUG, **INLINE, **case}
        loader = accelerator.prepare(ca.ClipLoader(**options, accelerator=accelerator))
        gathered = [accelerator.gather_for_metrics(indices) for _, indices in loader]
        assert torch.cat(gathered).tolist() == list(range(11)), case
    assert not accelerator.gradient_state.in_dataloader


def check_the_last_batch_syncs(folder):
    accelerator = new_accelerator(gradient_accumulation_steps=4)
    model = accelerator.prepare(torch.nn.Linear(1, 1))
    options = {"batch_size": 2 // accelerator.num_processes, "accelerator": accelerator, **INLINE}
    validation = ca.ClipLoader(Same(3), **options)
    for dataset in (Same(11), Stream()):
        loader, synced = ca.ClipLoader(dataset, AUG, shard="pad", **options), []
        for _ in itertools.chain(loader, loader):
            list(validation)  # which must not be taken for the end
            with accelerator.accumulate(model):
                synced.append(accelerator.sync_gradients)
        assert synced == [False, False, False, True, False, True] * 2


def check_save_state_and_load_state(folder):
    def make(seed):
        accelerator = new_accelerator()
        options = {"batch_size": 2, "shuffle": True, "accelerator": accelerator, **INLINE}
        return accelerator, ca.ClipLoader(Same(11), AUG, seed=seed, **options)

    accelerator, loader = make(1)
    list(loader)
    next(batches := iter(loader))
    accelerator.save_state(folder / "state")
    accelerator.wait_for_everyone()
    wanted = [*batches, *loader]
    accelerator, loader = make(2)
    accelerator.load_state(folder / "state")
    torch.testing.assert_close([*loader, *loader], wanted, rtol=0, atol=0)
    with pytest.raises(TypeError, match="load_state resumes in mid-epoch"):
        accelerator.skip_first_batches(loader, 1)


class Recording(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(())), []

    def forward(self, pixel_values, labels):
        self.seen += [(labels.tolist(), pixel_values.sum().item())] * self.training
        loss = (self.weight * pixel_values.mean() - 1) ** 2
        return {"loss": loss, "logits": labels[:, None] * 10.0}


class Rows(Same):
    def __getitem__(self, index):
        return {"caption": "a", "video": self.clip, "label": index}


def check_a_trainer_resumes_and_counts(folder):
    def train(name, loader, resume=None, **options):
        torch.manual_seed(len(name))  # a new run would draw another seed for the loader
        settings = transformers.TrainingArguments(
            folder / name,
            num_train_epochs=2,
            gradient_accumulation_steps=2,
            save_steps=1,
            use_cpu=True,
            disable_tqdm=True,
            report_to="none",
            **options,
        )
        trainer = transformers.Trainer(
            Recording(),
            settings,
            train_dataset=loader(),
            eval_dataset={"rows": ca.ClipLoader(Rows(11), AUG, batch_size=4, **INLINE)},
            compute_metrics=lambda result: {"count": len(result.label_ids)},
        )
        ca.use_loaders(trainer).train(resume and str(folder / "whole" / f"checkpoint-{resume}"))
        trainer.accelerator.wait_for_everyone()
        return trainer

    size, fit = 4 // int(os.environ.get("WORLD_SIZE", "1")), ca.FitBucket([(8, 8)], crop="random")
    buckets = ca.BucketSampler(Same(19), fit, size)
    for loader in (
        lambda: ca.ClipLoader(Same(19), AUG, batch_size=size, shuffle=True, **INLINE),
        lambda: ca.ClipLoader(Rows(19), ca.Compose([fit, AUG]), batch_sampler=buckets, **INLINE),
    ):
        whole = train("whole", loader)
        assert len(whole.model.seen) == 10
        assert whole.model.seen[:5] != whole.model.seen[5:]
        # In the first epoch, at its end, and in the second.
        for step, done in ((1, 2), (3, 5), (5, 9)):
            resumed = train("resumed", loader, step)
            assert resumed.model.seen == whole.model.seen[done:], step
            assert resumed.model.weight == whole.model.weight
    whole = train(
        "whole",
        streaming := lambda: ca.ClipLoader(Stream(), AUG, batch_size=size, shard="pad"),
        max_steps=5,
    )
    for step in (1, 3, 4):  # in the first pass, at the second's end, and in the third
        assert (
            train("resumed", streaming, step, max_steps=5).model.seen
            == whole.model.seen[2 * step :]
        )
    assert len({total for _, total in whole.model.seen}) == 10
    assert whole.evaluate()["eval_rows_count"] == 11
    predicted = whole.predict(ca.ClipLoader(Same(11), AUG, batch_size=2, **INLINE))
    assert predicted.predictions[:, 0].tolist() == [10.0 * index for index in range(11)]


def check_mistakes(folder):
    accelerator = new_accelerator()
    with pytest.warns(UserWarning, match=r"ClipLoader\(\.\.\., accelerator=accelerator\)"):
        iter(accelerator.prepare(ca.ClipLoader(Same(), **INLINE)))
    with pytest.raises(TypeError, match="an Accelerator"):
        ca.ClipLoader(Same(), accelerator="cuda")
    with pytest.raises(TypeError, match="Trainer"):
        ca.use_loaders(accelerator)
    splitting = new_accelerator(dataloader_config=accelerate.DataLoaderConfiguration(True))
    with pytest.raises(ValueError, match="without split_batches"):
        ca.ClipLoader(Same(), accelerator=splitting)
    if accelerator.num_processes > 1:
        with pytest.raises(ValueError, match="Leave out shard"):
            ca.ClipLoader(Same(), shard="exact", accelerator=accelerator)
        with pytest.raises(ValueError, match="Leave the sampler out"):
            ca.ClipLoader(Same(), sampler=DistributedSampler(Same()), accelerator=accelerator)
        items = ca.ClipLoader(torch.arange(12).view(3, 4), batch_size=None, accelerator=accelerator)
        with pytest.warns(UserWarning, match="cannot drop it"):
            assert len(torch.cat([*map(accelerator.gather_for_metrics, items)]).unique()) == 12
        with pytest.raises(ValueError, match="how ranks share"):
            ca.ClipLoader(Stream(), accelerator=accelerator)


CHECKS = [value for name, value in list(globals().items()) if name.startswith("check_")]

if __name__ == "__main__":
    folder, rank, ranks = Path(sys.argv[1]), int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    # Through a file, since torch's TCP store listens on every interface.
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", None, ranks, rank)
    assert new_accelerator().num_processes == ranks
    for check in CHECKS:
        check(folder)
    torch.distributed.destroy_process_group()
