"""The cases behind the `released_*` files, which hold what commit e4ddbbe (0.1.0) does.

    python -m tests.stored.record print   # exact digests of every case, to diff on one machine
    python -m tests.stored.record write   # the files; only ever in a checkout of that commit

Only the public API is used. Editing an input or a case here invalidates the record.
"""

import argparse
import contextlib
import functools
import hashlib
import inspect
import io
import json
import lzma
import math
import os
import pickle
import re
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import av
import numpy as np
import torch
from PIL import Image

import clipaug as ca

PICKLES = Path(__file__).with_name("released_pickles.xz")
VALUES = Path(__file__).with_name("released_values.json")
API = Path(__file__).with_name("released_api.json")

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
DTYPES = {"uint8": torch.uint8, "float32": torch.float32}
MODES = ("clip", "batch", "ragged", "unseeded")
SHAPE = (4, 3, 16, 12)


# Inputs


def _hashed(count, seed):
    z = (np.arange(count, dtype=np.uint64) + np.uint64(seed << 32)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    return z ^ z >> np.uint64(27)


def pixels(shape=SHAPE, dtype=torch.uint8, seed=0):
    """Grain on a slope, short of the full range. Integers alone decide it."""
    grain = (_hashed(math.prod(shape), seed) >> np.uint64(49)).astype(np.int64).reshape(shape)
    levels = 6000 + grain + np.arange(shape[-1]) * 18000 // shape[-1]
    values = levels >> 8 if dtype is torch.uint8 else levels / 65536
    return torch.from_numpy(values).to(dtype)


def _sample(clips, boxes=False):
    batch = clips.shape[:-4]
    sample = clips, torch.arange(batch.numel()).view(batch) % 3
    if not boxes:
        return sample
    return *sample, ca.Boxes(torch.tensor([2.0, 3, 10, 11]).expand(*clips.shape[:-3], 1, 4))


@contextlib.contextmanager
def native():
    """As backend="native", with no enclosing Compose, which would change the draws."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # more only slow clips this small
    try:
        with mock.patch.dict(os.environ, CLIPAUG_BACKEND="native", CLIPAUG_THREADS="1", RANK="0"):
            yield
    finally:
        torch.set_num_threads(threads)


# Digests

_TARGET_FIELDS = {
    "Boxes": ("data", "valid", "visible", "format", "normalized", "clip"),
    "Keypoints": ("data", "visible", "pairs"),
    "Mask": ("data", "fill"),
    "Map": ("data", "fill", "interpolation"),
    "Flow": ("data", "valid", "sparse"),
    "Series": ("data",),
    "Label": ("data", "hflip", "vflip", "reverse"),
    "Keep": ("data",),
}
_TARGET_TOLERANCE = 1e-4


def _leaves(value, in_target=False):
    """Text for the structure, and (array, whether it is a target's) for the numbers."""
    kind = next((name for name in _TARGET_FIELDS if type(value) is getattr(ca, name)), None)
    if kind:
        yield kind
        yield from _leaves([getattr(value, name) for name in _TARGET_FIELDS[kind]], True)
    elif isinstance(value, torch.Tensor | np.ndarray | Image.Image):
        array = value.numpy() if isinstance(value, torch.Tensor) else np.asarray(value)
        form = value.mode if isinstance(value, Image.Image) else type(value).__name__
        yield f"{form} {array.dtype} {array.shape}"
        yield np.ascontiguousarray(array), in_target
    elif isinstance(value, dict):
        yield from _leaves(["dict", *value.items()], in_target)
    elif isinstance(value, tuple | list):
        yield f"{'tuple' if isinstance(value, tuple) else 'list'} {len(value)}"
        for each in value:
            yield from _leaves(each, in_target)
    else:
        yield _plain(value, None)


def _plain(value, floats):
    """A canonical repr. Given a list, it moves the floats there."""
    if isinstance(value, tuple | list):
        return f"({','.join([_plain(each, floats) for each in value])})"
    if isinstance(value, float):
        return value.hex() if floats is None else floats.append(value) or "float"
    if isinstance(value, dict):
        return _plain(list(value.items()), floats)
    if not isinstance(value, int | str | bytes | torch.dtype | None):
        raise TypeError(f"{type(value)} has no canonical form")
    return repr(value)


def _sketch(arrays):
    """A mean, and sums under fixed signs, which move by about the RMS of any change."""
    sums = np.zeros(4)
    for number, array in enumerate(arrays):
        values = array.ravel().astype(np.float64) / (255 if array.dtype == np.uint8 else 1)
        bits = _hashed(values.size, 1000 + number)
        sums[0] += 4 * values.mean() / len(arrays)
        for row in (1, 2, 3):
            signs = (bits >> np.uint64(60 + row) & np.uint64(1)) * 2.0 - 1
            sums[row] += (values * signs).sum() / math.sqrt(values.size * len(arrays))
    return sums.tolist()


def summary(value, tolerance=0, exact=False):
    """A digest of every bit, or else [a digest of what is portable, tolerance, *sketch].

    With a tolerance, pixels and floats are sketched. Targets' floats always are, unless `exact`.
    """
    digest, loose = hashlib.sha256(), []
    for leaf in _leaves(value):
        if isinstance(leaf, str):
            digest.update(f"{leaf};".encode())
            continue
        array, in_target = leaf
        is_float = array.dtype.kind == "f"
        varies = is_float if in_target else tolerance and (is_float or array.dtype == np.uint8)
        if varies and array.size and not exact:
            loose.append(array)
        else:
            digest.update(array)
    if not loose:
        return digest.hexdigest()[:12]
    tolerance = tolerance or _TARGET_TOLERANCE
    digits = 2 - math.floor(math.log10(tolerance))
    return [digest.hexdigest()[:12], tolerance, *(round(x, digits) for x in _sketch(loose))]


def plan_summary(plans, tolerance=0, exact=False):
    floats = [] if tolerance and not exact else None
    text = _plain(_plan_fields(plans), floats)
    return summary([text, np.array(floats or [], np.float64)], tolerance, exact)


def _plan_fields(value):
    if isinstance(value, ca.Plan):
        return value.__reduce__()[1][1:]  # all but the format's number
    if isinstance(value, dict):
        return {key: _plan_fields(each) for key, each in value.items()}
    return [_plan_fields(each) for each in value] if isinstance(value, list) else value


def agree(ours, wanted):
    if isinstance(wanted, str) or isinstance(ours, str):
        return ours == wanted
    pairs = zip(ours[2:], wanted[2:], strict=True)
    return ours[0] == wanted[0] and all(abs(a - b) <= wanted[1] for a, b in pairs)


def _plan_tolerance(pipeline):
    """These draw through libm, LAPACK or `sum`, whose last bits vary."""
    varies = re.search("Timm|MixUp|CutMix|AugMix|Perspective|Wobble", repr(pipeline))
    return 1e-11 if varies else 0


def _pixel_tolerance(pipeline, dtype="uint8"):
    """In shares of the range, for what runs on a codec or torch, or follows from LAPACK."""
    if "JPEG" in repr(pipeline):
        return 8e-3
    if re.search("Elastic|Occlusion|MixUp|CutMix|AugMix|Perspective", repr(pipeline)):
        return 2e-3 if dtype == "uint8" else 1e-4
    return 0


# Pipelines


class Wobble(ca.Transform):
    """A user's own step."""

    def draw(self, rng, spec):
        angle = rng.normal(0, 8)
        turn = ca.RandomRotation((angle, angle), "bilinear")
        return [turn, rng.choice([ca.RandomInvert(1), ca.RandomCrop(spec.size, 2)])]


def _to_float():
    return ca.ToDtype(torch.float32, scale=True)


def _finish():
    return [_to_float(), ca.Normalize(MEAN, STD)]


def _workloads():
    crop = [ca.RandomResizedCrop(14, scale=(0.3, 1.0)), ca.RandomHorizontalFlip()]
    flip = ca.RandomHorizontalFlip()
    colour = [ca.ColorJitter(0.4, 0.4, 0.4, 0.1), ca.RandomGrayscale(0.2), ca.GaussianBlur(23)]
    policy = ca.RandAugment(4, 7, interpolation="bilinear")
    tracking = [flip, ca.Resize(20, max_size=36), ca.ColorJitter(0.4, 0.4, 0.4, 0.2)]
    return {
        "flip-resize-crop": (
            [flip, ca.Resize((18, 32)), ca.Crop(2, 2, 12, 20), _to_float()],
            (20, 36),
        ),
        "kinetics-256": ([*crop, *_finish()], (16, 21)),
        "kinetics-720": ([*crop, *_finish()], (45, 80)),
        "contrastive": ([*crop, *colour, *_finish()], (16, 21)),
        "randaugment": ([policy, *crop, *_finish(), ca.RandomErasing(0.25)], (16, 21)),
        "tracking": ([*tracking, *_finish()], (27, 48)),
    }


def _mixed():
    crop, flip = ca.RandomResizedCrop(12, (0.3, 1.0)), ca.RandomHorizontalFlip()
    jitter, blur = ca.ColorJitter(0.4, 0.4, 0.4, 0.1), ca.GaussianBlur(5, (0.3, 2.0))
    affine = ca.RandomAffine(20, (0.1, 0.1), (0.8, 1.2), 8, "bilinear")
    mixes = [ca.MixUp(num_classes=3), ca.CutMix(num_classes=3, label_smoothing=0.1)]
    whole = {"statistics": "clip"}
    mirror = functools.partial(torch.flip, dims=[-1])
    return {
        "views after a resize": [ca.Resize((18, 26)), ca.ThreeCrop(18), *_finish()],
        "views after a blur": [blur, ca.Views([crop, ca.CenterCrop(9)]), jitter],
        "five crops after both": [ca.Resize((30, 33), "bicubic"), blur, ca.FiveCrop(8), flip],
        "ten crops": [ca.Resize((14, 17)), jitter, ca.TenCrop((6, 8)), _to_float()],
        "nested views": [ca.Views(ca.Compose([crop, ca.Views(jitter, n=2)]), n=2), flip],
        "pathways": [crop, *_finish(), ca.SlowFastPathways(3), ca.ToLayout("CTHW")],
        "mixup or cutmix": [crop, flip, *_finish(), ca.RandomChoice(mixes)],
        "cutmix and erasing": [crop, mixes[1], ca.RandomErasing(0.7)],
        "mixed views": [ca.Views(crop, n=2), mixes[0]],
        "per batch": [ca.PerBatch(ca.RandomResize(10, 20)), ca.RandomCrop(9), ca.PerBatch(jitter)],
        "per frame": [crop, ca.PerFrame([jitter, ca.RandomErasing(), flip]), blur],
        "per frame geometry": [ca.PerFrame([affine, crop]), ca.RandomTimeReversal()],
        "drifting crop": [ca.Drift(crop), ca.Drift(jitter), *_finish()],
        "drifting warp": [ca.RandomTemporalCrop(4), ca.Drift(affine), ca.CenterCrop(12)],
        "augmix": [crop, ca.AugMix(), flip, _to_float()],
        "jpeg": [ca.Resize((16, 24)), jitter, ca.JPEG((20, 80)), flip, _to_float()],
        "elastic": [crop, ca.ElasticTransform(15.0, 2.0), flip],
        "perspective": [ca.RandomPerspective(0.4, 0.8), crop, _to_float()],
        "warps": [affine, ca.RandomRotation(40, "bicubic", expand=True), crop],
        "speed": [ca.RandomSpeed((0.5, 2.0), 5), ca.RandomFrameDrop(0.3), crop],
        "segments": [jitter, ca.RandomSegmentSample(3), ca.RandomTimeReversal(), crop],
        "noise then frames": [ca.GaussianNoise(), ca.RandomTemporalCrop(3, (1, 2)), crop],
        "statistics then frames": [
            ca.ColorJitter(contrast=0.6, **whole),
            ca.RandomEqualize(0.7, **whole),
            ca.RandomTemporalCrop(2),
            ca.RandomCrop(8),
        ],
        "statistics after a resize": [crop, ca.RandomAutocontrast(0.8, **whole), blur],
        "levels": [ca.RandomPosterize(4), ca.RandomSolarize(0.5), ca.RandomAdjustSharpness(2)],
        "policies": [ca.TimmRandAugment(**whole), ca.AutoAugment(), crop, *_finish()],
        "callables": [crop, mirror, jitter, ca.Lambda(torch.clone), ca.RandomCrop(8)],
        "callable in a view": [ca.Views([crop, ca.Compose([crop, mirror])]), flip],
        "own step": [Wobble(), crop],
        "tube mask": [crop, *_finish(), ca.TubeMask(0.75, 4)],
        "block mask": [crop, ca.BlockMask(2, 0.3, patch_size=3), ca.ToLayout("CTHW")],
        "padded batch": [ca.RandomShortestSize([10, 14, 17]), jitter, ca.PadBatch(8), *_finish()],
        "borders": [ca.Pad(3, padding_mode="symmetric"), blur, ca.RandomZoomOut(), crop],
        "order": [ca.RandomOrder([crop, jitter, ca.RandomApply([blur, ca.Grayscale(3)])])],
        "half floats": [crop, ca.ToDtype(torch.float16, scale=True), ca.Normalize(MEAN, STD)],
        "occlusion": [ca.RandomOcclusion(0.8, (3, 8)), ca.RandomErasing(0.8, value="random")],
    }


def _case(pipeline, shape=SHAPE, dtypes=tuple(DTYPES), modes=MODES, runs=True):
    boxes = bool(re.search("IoUCrop|KeepObjects|BoundingBox", repr(pipeline)))
    settings = {"shape": shape, "dtypes": dtypes, "modes": modes, "runs": runs, "boxes": boxes}
    tolerances = {dtype: _pixel_tolerance(pipeline, dtype) for dtype in dtypes}
    return {"pipeline": pipeline, "plan": _plan_tolerance(pipeline), **tolerances, **settings}


def _recipes():
    small = {"num_frames": 4, "size": 32, "resize": (36, 44), "stride": 2, "alpha": 2}
    for name in ca.recipes.names():
        make = getattr(ca.recipes, name)
        options = {key: small[key] for key in inspect.signature(make).parameters if key in small}
        for train in (True, False):
            title = f"recipe {name} {'train' if train else 'eval'}"
            # As published, it is only drawn.
            whole = _case(make(train), (70, 3, 48, 64), ("uint8",), ("clip",), runs=False)
            yield f"{title} default", whole
            if not name.startswith("motip"):
                yield title, _case(make(train, **options), (6, 3, 20, 26))
                continue
            # Its sizes are fixed and large.
            pipeline = ca.Compose([make(train, num_frames=2), ca.CenterCrop(24)])
            yield title, _case(pipeline, (2, 3, 20, 20), ("uint8",))
    yield "recipe mixing", _case(ca.recipes.mixing(3))


def built_cases():
    """Those that are written out here, made by the clipaug that is imported."""
    cases = dict(_recipes())
    for name, (steps, size) in _workloads().items():
        cases[f"workload {name}"] = _case(ca.Compose(steps), (3, 3, *size))
    for name, steps in _mixed().items():
        dtypes = ("uint8",) if name == "jpeg" else tuple(DTYPES)
        cases[f"mixed {name}"] = _case(ca.Compose(steps), (6, 3, 18, 22), dtypes)
    return cases


def _catalogue_cases():
    from tests.support.catalogue import EXAMPLES, dtypes_for

    for each in EXAMPLES:
        dtypes = tuple(name for name, dtype in DTYPES.items() if dtype in dtypes_for(each))
        yield f"transform {type(each).__name__}", _case(each, dtypes=dtypes)


def _calls(case, dtype, mode):
    """(sample, seeding) pairs."""
    shape, dtype, boxes = case["shape"], DTYPES[dtype], case["boxes"]
    if mode == "ragged":
        sizes = [(*shape[:2], shape[2] + 4 * n, shape[3] + 4 * (n * 2 % 3)) for n in range(3)]
        clips = [pixels(size, dtype, n) for n, size in enumerate(sizes)]
        samples = [(clip, n, *_sample(clip, boxes)[2:]) for n, clip in enumerate(clips)]
        return [(samples, {"seeds": seeds}) for seeds in ([5, 0, 9], [(1, 2), -7, 1 << 70])]
    if mode == "batch":
        batch = _sample(pixels((32, *shape), dtype), boxes)
        return [(batch, {"seed": seed}) for seed in (1, (2, 3))]
    clip = _sample(pixels(shape, dtype), boxes)
    if mode == "clip":
        return [(clip, {"seed": seed}) for seed in (0, 1, 2, 3, (4, 5), -(1 << 65))]
    return [(clip, {}), (clip, {}), (_sample(pixels((3, *shape), dtype), boxes), {})]


def _outcome(function, sample, seeding):
    try:
        return function(sample, **seeding)
    except ValueError:
        return "refused"


def _result(pipeline, sample, seeding):
    result = _outcome(pipeline, sample, seeding)
    if isinstance(result, str):  # mostly clips of several sizes, which cannot be stacked
        return result, _outcome(ca.Compose([pipeline, ca.Resize((11, 13))]), sample, seeding)
    return result


def run_case(case, modes=MODES, exact=False):
    """Summaries of its plans and results, for each dtype and way of calling."""
    pipeline, found = case["pipeline"], {}
    for dtype in case["dtypes"]:
        for mode in (mode for mode in case["modes"] if mode in modes):
            calls = _calls(case, dtype, mode)
            with native(), torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(11)
                plans = [_outcome(pipeline.sample, *call) for call in calls]
                found[f"{dtype} {mode} plan"] = plan_summary(plans, case["plan"], exact)
                if case["runs"]:
                    torch.manual_seed(11)
                    results = [_result(pipeline, *call) for call in calls]
                    found[f"{dtype} {mode} result"] = summary(results, case[dtype], exact)
    return found


# Objects. Each is stored with the name of the function below that puts it to use.


def make_files():
    """In the current folder. Every format is lossless."""
    for number, label in enumerate(("cats", "dogs")):
        Path("videos", label).mkdir(parents=True)
        frames = pixels((6, 16, 20, 3), seed=number).numpy()
        with av.open(f"videos/{label}/clip.mkv", "w") as container:
            stream = container.add_stream("ffv1", rate=10)
            stream.height, stream.width, stream.pix_fmt = 16, 20, "bgr0"
            for frame in frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            container.mux(stream.encode())
    for folder, images in (("frames", frames), ("masks", frames[..., 0] // 64)):
        Path(folder).mkdir()
        np.save(f"{folder}.npy", images)
        for number, image in enumerate(images):
            Image.fromarray(image).save(f"{folder}/{number}.png")
    np.save("entry.npy", frames)
    Path("list.txt").write_text("videos/dogs/clip.mkv 1\nframes 0\n")


def _aug():
    return ca.Compose([ca.RandomResizedCrop(8), ca.RandomHorizontalFlip(), *_finish()])


def _spec_values(spec):
    return spec.num_frames, spec.channels, spec.size, spec.dtype, spec.nbytes, str(spec)


def _use_spec(spec):
    return _spec_values(spec), spec == ca.Spec(*SHAPE, torch.uint8), spec.timestamps


def _use_plan(plan):
    if isinstance(plan, list):  # of a batch that is mixed
        clips = pixels((2, plan[0].source.num_frames, 3, *plan[0].source.size))
        return _plain(_plan_fields(plan), None), ca.apply(plan, _sample(clips))
    source = plan.source
    clip = pixels((source.num_frames, source.channels, *source.size), source.dtype)
    views = [(_spec_values(view.output), view.frames) for view in plan.views]
    return _plain(_plan_fields(plan), None), views, ca.apply(plan, clip)


def _use_rng(rng):
    exact = rng.random(), rng.uniform(2, 5), rng.integers(1000), rng.permutation(6)
    choices = rng.choice("abcdef"), rng.choice("abc", [1, 2, 3])
    return exact, choices, np.array([rng.normal(), rng.beta(2, 3), *rng.dirichlet([1, 2])])


def _use_error(error):
    return isinstance(error, ca.ReadError), isinstance(error, FileNotFoundError), str(error)


def _use_target(target):
    steps = [ca.Crop(1, 2, 13, 9), ca.RandomHorizontalFlip(1), ca.Pad(2), ca.RandomTemporalCrop(3)]
    moved = ca.Compose(steps)(pixels(), target, seed=1)[1]
    ids = [each.per_frame("ids") for each in (target, moved) if isinstance(each, ca.Boxes)]
    return target, moved, ca.collate([target, target]), ids


def _use_clip(clip):
    times = None if clip.timestamps is None else np.round(clip.timestamps, 6)
    facts = isinstance(clip, ca.LazyClip), _spec_values(clip.spec), clip.is_mask, times
    with clip:
        augmented = None if clip.is_mask else _aug()(clip, seed=2)
        return facts, round(clip.fps or 0.0, 6), clip.read(), clip[1:].read([0]), augmented


def _use_dataset(dataset):
    items = [dataset[index] for index in range(len(dataset))]
    items = [(c.read() if isinstance(c, ca.LazyClip) else c, *rest) for c, *rest in items]
    paths = [os.path.relpath(path) for path in (dataset.path(0), *dataset.skipped)]
    return items, paths, dataset.labels, dataset.classes, dataset.num_videos


def _use_cache(cache):
    clips = cache.open("videos/cats/clip.mkv").read(), cache.open("masks", mask=True).read()
    return clips, cache.folder, cache.short_side, cache.entry("masks", mask=True).exists()


def _use_column(on_column):
    return on_column({"video": [pixels((2, 9, 9, 3)).tolist(), "frames"], "label": [0, 1]})


def _use_loader(loader):
    state = loader.state_dict()
    facts = len(loader), loader.seed, loader.next_epoch, loader.batch_size, loader.waiting.batches
    with loader:
        return facts, state, list(loader), list(loader), loader.state_dict()


def _use_setup(setup):
    fields = setup.num_workers, setup.worker_type, setup.threads_per_worker, setup.split
    return fields, setup.reason, str(setup)


def _use_waiting(waiting):
    times = waiting.waited, waiting.first, waiting.elapsed, waiting.share
    return waiting.batches, times, str(waiting)


def _use_sampler(pair):
    sampler, loader = pair
    sampler.set_epoch(3)
    return len(sampler), loader.next_epoch, list(loader)


def _started(in_worker, dtype, boxes):
    samples = [_sample(pixels(SHAPE, DTYPES[dtype], n), boxes) for n in range(2)]
    return [in_worker(sample, seed=(6, n)) for n, sample in enumerate(samples)]


def _use_halves(stored):
    (in_worker, on_device), inputs, single, batch = stored
    fresh = _started(in_worker, *inputs)
    batches = batch, ca.collate(fresh), ca.collate([single, fresh[1]])
    return [*map(on_device, batches), _outcome(on_device, single, {})]


def _use_explanation(found):
    return found.backend, found.reason, found.threads, repr(found)


def _use_profile(found):
    stages = [(s.name, s.steps, s.backend, s.runs, s.ms) for s in found.stages]
    return found.source, found.draws, found.ms, stages, repr(found)


def _use_survey(found):
    arrays = found.area, found.aspect, found.centre, found.frames
    return _spec_values(found.source), arrays, dict(found.fired), repr(found).splitlines()[0]


def _use_tuning(found):
    trials = [(dict(t.options), t.backend, t.clips_per_second) for t in found.trials]
    return trials, dict(found.seconds), found.limit, found.line, repr(found)


def _use_preview(found):
    # Its lettering depends on Pillow's fonts, so the pixels are only required to vary.
    found.save("preview.gif")
    pictures = [found.sheet(), *found.frames]
    return found.seeds, found.notes, [np.asarray(each).std().item() > 10 for each in pictures]


def _use_functions(stored):
    module, functions = stored
    return [function is getattr(_modules()[module], name) for name, function in functions.items()]


def _use_pipeline(pipeline):
    return pipeline(pixels(), seed=4)


def _targets():
    boxes = torch.tensor([[2.0, 3, 7, 9], [0, 0, 1, 1]]).expand(4, 2, 4)
    points = pixels((4, 3, 2), torch.float32) * 12
    planes, flow = pixels((4, 16, 12)), pixels((3, 2, 16, 12), torch.float32)
    return {
        "Boxes": ca.Boxes(boxes, "xywh", ids=torch.tensor([7, 9])),
        "Boxes by frame": ca.Boxes(
            [boxes[0, :n] for n in (1, 2, 0, 1)], ids=[torch.arange(n) for n in (1, 2, 0, 1)]
        ),
        "Keypoints": ca.Keypoints(points, torch.ones(4, 3), pairs=[(0, 2)]),
        "Mask": ca.Mask(planes // 64, fill=255),
        "Map": ca.Map(planes / 4, -1, interpolation="bilinear"),
        "Flow": ca.Flow(flow),
        "Flow sparse": ca.Flow(flow, planes[:3] > 128, sparse=True),
        "Series": ca.Series(torch.arange(8).view(4, 2)),
        "Label": ca.Label(1, hflip=[(1, 2)], reverse=[(0, 3)]),
        "Label by name": ca.Label("left", hflip=[("left", "right")]),
        "Keep": ca.Keep(planes),
    }


def _lazy_clips():
    video = "videos/cats/clip.mkv"
    return {
        "video": ca.open(video),
        "video options": ca.open(video, stream=0, upright=False, threads=2),
        "video bytes": ca.open(Path(video).read_bytes()),
        "folder": ca.open("frames", fps=5),
        "glob": ca.open("frames/*.png", reduce_to=8),
        "frame bytes": ca.open([Path(f"frames/{n}.png").read_bytes() for n in (2, 0)]),
        "mask folder": ca.open("masks", mask=True),
        "array": ca.open("frames.npy", fps=25),
        "mask array": ca.open("masks.npy", mask=True),
        "slice": ca.open(video)[1::2],
        "slice of a slice": ca.open("frames", fps=5).between(0.2, 1.0)[1:],
        "cached": ca.DecodedCache("cache", None).open("videos/dogs/clip.mkv"),
    }


def _datasets():
    paths = ["videos/cats/clip.mkv", "frames"]
    skipping = ca.VideoDataset([*paths, "missing.mp4"], [0, 1, 2], skip_bad=True, with_index=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        skipping[2]
    return {
        "paths": ca.VideoDataset(paths, ["b", "a"], transform=_aug(), reader=ca.open),
        "folder": ca.VideoDataset.from_folder("videos", clips_per_video=2, clip_frames=3),
        "list": ca.VideoDataset.from_list("list.txt", reader=ca.DecodedCache("cache", 8).open),
        "skipping": skipping,
    }


def _loaders():
    clips, videos = pixels((7, 2, 3, 10, 10)), ca.VideoDataset.from_folder("videos")
    kinds = {
        "tensor": (clips, {"batch_size": 2, "shuffle": True, "num_workers": 0}),
        "threads": (videos, {"num_workers": 2, "worker_type": "threads", "split": 1}),
        "processes": (videos, {"num_workers": 1, "worker_type": "processes"}),
        "sampler": (clips, {"batch_size": 2, "sampler": [4, 1, 3, 0, 6], "drop_last": True}),
        "collate": (videos, {"num_workers": 0, "collate_fn": ca.collate}),
    }
    for name, (dataset, options) in kinds.items():
        with ca.ClipLoader(dataset, _aug(), seed=5, **options) as loader:
            yield f"loader {name}", "loader", loader, 0
            list(loader)
            next(epoch := iter(loader))
            yield f"loader {name} mid-epoch", "loader", loader, 0
            if name == "tensor":
                yield "loader setup", "setup", loader.setup, 0
                yield "loader waiting", "waiting", loader.waiting, 0
                yield "loader own sampler", "sampler", (loader.sampler, loader), 0
            del epoch


def _splits(cases):
    """The clip grows first, so that the steps after that are left to the second half."""
    grow = [ca.Pad(8, padding_mode="reflect"), ca.UniformTemporalSubsample(9)]
    for name, case in cases.items():
        step, ending = case["pipeline"], [ca.Resize((32, 32))]
        if not name.startswith(("transform", "mixed")) or "LinearTransformation" in name:
            continue
        if re.search(r"(Tube|Block)Mask|PadBatch|Pathways", repr(step)):
            ending = []
        frames = [ca.RandomTemporalCrop(12, if_short="loop")] if name.startswith("mixed") else []
        even = [ca.CenterTemporalCrop(6), ca.Pad((0, 0, 4, 0))]
        pipeline = ca.Compose(
            [ca.Resize((48, 48), "nearest"), *grow, *frames, *even, step, *ending]
        )
        yield f"split {name}", pipeline, "auto", (case["dtypes"][0], case["boxes"])
    steps = [ca.RandomCrop(10), ca.ColorJitter(0.4), ca.RandomResizedCrop(12), *_finish()]
    for at in ("auto", 0, 1, 3, 5):
        yield f"split at {at}", ca.Compose(steps), at, ("uint8", True)


def _objects(cases):
    """(name, use, object, tolerance). Each must be pickled before the next is asked for."""
    yield "Spec", "spec", ca.Spec(*SHAPE, torch.uint8), 0
    (rng := ca.Rng(12345)).random()
    yield "Rng", "rng", rng, 1e-11
    yield "ReadError", "error", ca.ReadError("clip.mp4: is empty."), 0
    try:
        ca.open("missing.mp4")
    except ca.ReadError as error:
        yield "ReadError missing", "error", error, 0
    for name, case in cases.items():
        if name.startswith(("transform", "mixed")):
            mixes = re.search("MixUp|CutMix", repr(case["pipeline"]))
            shape = (2, *case["shape"]) if mixes else case["shape"]
            sample = _sample(pixels(shape, DTYPES[case["dtypes"][0]]), case["boxes"])
            plan = _outcome(case["pipeline"].sample, sample, {"seed": 1})
            if not isinstance(plan, str):  # callables have none
                yield f"plan {name}", "plan", plan, case[case["dtypes"][0]]
    for use, made in (("target", _targets()), ("clip", _lazy_clips()), ("dataset", _datasets())):
        for name, each in made.items():
            yield f"{use} {name}", use, each, 0
    yield "DecodedCache", "cache", ca.DecodedCache("cache", 12), 0
    yield "OnColumn", "column", ca.OnColumn(_aug(), "video", dtype="uint8"), 0
    yield from _loaders()
    for name, pipeline, at, inputs in _splits(cases):
        halves = pipeline.split(at)
        started = _started(halves[0], *inputs)
        # This fills the gaps between clips, which would hold stray memory.
        torch.use_deterministic_algorithms(True)
        batch = ca.collate(started)
        torch.use_deterministic_algorithms(False)
        yield name, "halves", (halves, inputs, started[0], batch), _pixel_tolerance(pipeline)
    yield "explain", "explanation", ca.explain(_aug(), pixels()), 0
    yield "profile", "profile", ca.profile(_aug(), pixels(), n=2), 0
    yield "survey", "survey", ca.survey(_aug(), pixels(), n=20), 0
    tuning = ca.tune(pixels((4, *SHAPE)), _aug(), batch_size=2, seconds=0.01, verbose=False)
    yield "tune", "tuning", tuning, 0
    targets = _targets()
    sample = {"video": pixels(), **{key: targets[key] for key in ("Boxes", "Keypoints", "Mask")}}
    yield "preview", "preview", ca.preview(_aug(), sample, n=2, height=48), 0
    # Functions are stored by reference, as in a Lambda or as a collate_fn.
    steps = [ca.functional.hflip, functools.partial(ca.functional.resize, size=[9, 7])]
    yield "functional steps", "pipeline", ca.Compose(steps), 0
    for name, module in _modules().items():
        names = ("apply", "collate", "invert", "open") if module is ca else module.__all__
        yield f"functions {name}", "functions", (name, {n: getattr(module, n) for n in names}), 0


def use_object(stored, exact=False):
    """In a folder that `make_files` has filled."""
    use, data, tolerance = stored
    with native(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(11)
        return summary(globals()[f"_use_{use}"](pickle.loads(data)), tolerance, exact)


# The API


def _modules():
    return {"clipaug": ca, "clipaug.functional": ca.functional, "clipaug.recipes": ca.recipes}


def parameters(function):
    """Each as "KIND name" or "KIND name=default"."""
    return [
        f"{p.kind.name} {p.name}{'' if p.default is p.empty else f'={p.default!r}'}"
        for p in inspect.signature(function).parameters.values()
        if p.name != "self" and not p.name.startswith("_")
    ]


def _api():
    """For "module:name" and "module:class.member", the parameters, or None if it has none."""
    special = ("__call__", "__len__", "__iter__", "__getitem__", "__enter__", "__exit__")
    found = {"clipaug:__version__": None}
    for title, module in _modules().items():
        for name in [*module.__all__, *["open"] * (module is ca)]:
            value, key = getattr(module, name), f"{title}:{name}"
            found[key] = parameters(value) if inspect.isfunction(value) else None
            for base in value.__mro__ if inspect.isclass(value) else ():
                for member in vars(base) if base.__module__.startswith("clipaug") else ():
                    own = getattr(value, member, None)
                    if member == "__init__":
                        found[key] = parameters(value)
                    elif member in special or not member.startswith("_"):
                        is_method = inspect.isfunction(own) or inspect.ismethod(own)
                        found[f"{key}.{member}"] = parameters(own) if is_method else None
    return found


# The files


@functools.cache
def stored_pickles():
    """{"cases": {name: pickle}, "objects": {name: (use, pickle, tolerance)}}"""
    return pickle.loads(lzma.decompress(PICKLES.read_bytes()))


@contextlib.contextmanager
def _among_files():
    before = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            make_files()
            yield
        finally:
            os.chdir(before)


class _RelativePickler(pickle._Pickler):
    """clipaug makes paths absolute. This takes the current folder off them again."""

    def save(self, value, *rest, **options):
        if type(value) is str and (here := os.getcwd()) in value:
            value = value.replace(here + os.sep, "").replace(here, ".")
            value = re.sub(r"^cache/.*\.npy$", "entry.npy", value)  # named by a hash of a path
        super().save(value, *rest, **options)


def _dumps(value, protocol=4):
    _RelativePickler(file := io.BytesIO(), protocol).dump(value)
    return file.getvalue()


def _summaries(exact):
    stored = stored_pickles()
    for name, data in stored["cases"].items():
        yield name, run_case(pickle.loads(data), exact=exact)
    with _among_files():
        for name, each in stored["objects"].items():
            yield name, {"object": use_object(each, exact)}


def _write_json(path, entries):
    lines = (f"{json.dumps(k)}:{json.dumps(v, separators=(',', ':'))}" for k, v in entries)
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _write():
    cases, objects = dict(_catalogue_cases()) | built_cases(), {}
    with _among_files(), native():
        for name, use, value, tolerance in _objects(cases):
            objects[name] = use, _dumps(value), tolerance
            if use == "halves":
                objects[f"{name} protocol 0"] = use, _dumps(value, 0), tolerance
    stored = {"cases": {name: _dumps(case) for name, case in cases.items()}, "objects": objects}
    PICKLES.write_bytes(lzma.compress(pickle.dumps(stored, 4)))
    _write_json(VALUES, _summaries(exact=False))
    _write_json(API, _api().items())


def _print():
    for name, found in _summaries(exact=True):
        for key, digest in found.items():
            print(f"{name}: {key}: {digest}")
    for name, case in built_cases().items():
        for key, digest in run_case(case, ("clip",), exact=True).items():
            print(f"built {name}: {key}: {digest}")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("action", choices=("print", "write"))
    {"print": _print, "write": _write}[parser.parse_args().action]()


if __name__ == "__main__":
    # Pickles must find `Wobble` under this module's real name.
    from tests.stored import record

    record.main()
