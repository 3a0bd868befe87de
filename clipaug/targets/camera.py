"""A camera's intrinsics, which follow its picture."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
import torch

from clipaug.backends.torch.geometry import working
from clipaug.plan.errors import InputError
from clipaug.plan.ops import EachFrame, FieldOp, Flip
from clipaug.plan.plan import Chain, Geometry, matrix_of
from clipaug.plan.spec import Spec, with_length
from clipaug.targets.base import Resampler, Target, as_tensor, picked

SHAPES = (3, 3), (3, 4), (4, 4)
_FLIPS = (None, "negate", "mirror", "keep")


class Camera(Target):
    """The intrinsic matrix K of a clip's camera, which follows crops, pads, resizes and zooms.

    Put it in a sample beside the clip, and it comes out as a new `Camera`. A point in the camera's
    space is then projected to where the result shows it. No K can express a rotation, a perspective
    warp or a lens's distortion, so those raise an error. For them, keep K as it is in a `Keep`, and
    take the picture's own matrix from ``Compose(..., with_plan=True)``.

    Args:
        data: K as (3, 3), or as (T, 3, 3) with one for each frame. A batch has B in front. A (4, 4)
            K or a (3, 4) projection matrix works too.
        flip: What a flip does, on which projects differ. With None, a flip raises an error.

            - "negate" makes the focal length negative. Points and poses stay as they are.
            - "mirror" moves the principal point and keeps the focal length positive, so the camera
              sees a mirrored world. Multiply points in the camera's space by `signs`.
            - "keep" leaves K alone, as monodepth2 does. That is the same as "mirror" only if the
              principal point is central.

        centers: Where the first pixel's centre lies: at 0.5 for "half", as for `Keypoints` and in
            COLMAP, or at 0 for "whole", as in OpenCV and DUSt3R.
        normalized: Whether K is in shares of the frame's width and height, and not in pixels.

    Attributes:
        data: The matrices, as floats. One for all frames becomes (T, 3, 3) if `PerFrame` or `Drift`
            moves the frames in different ways.
        signs: For each matrix, the (x, y, z) by which to multiply a point in the camera's space
            before it is projected. They are 1 unless a flip has mirrored the world.

    Example:
        >>> clip = torch.zeros(4, 3, 90, 160)
        >>> camera = ca.Camera([[100, 0, 80], [0, 100, 45], [0, 0, 1]])
        >>> _, camera = ca.Compose([ca.Resize(45), ca.Crop(0, 10, 40, 40)])(clip, camera)
        >>> camera.data.tolist()
        [[50.0, 0.0, 30.0], [0.0, 50.0, 22.5], [0.0, 0.0, 1.0]]
    """

    data: torch.Tensor
    _most_axes = 3

    def __init__(
        self,
        data: Any,
        *,
        flip: Literal["negate", "mirror", "keep"] | None = None,
        centers: Literal["half", "whole"] = "half",
        normalized: bool = False,
    ) -> None:
        self.data = working(as_tensor("Camera", "data", data))
        if self._shape[-2:] not in SHAPES or self.data.ndim > 4:
            raise ValueError(
                f"Camera: data must have shape (3, 3) or (T, 3, 3), got {self._shape}. For "
                "(fx, fy, cx, cy), pass [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]."
            )
        if self._shape[-2:] == (3, 3) and self.data.is_cpu:
            _check_plausible(self.data, normalized)
        if flip not in _FLIPS:
            raise ValueError(f"Camera: flip must be one of {_FLIPS}, got {flip!r}.")
        if centers not in ("half", "whole"):
            raise ValueError(f"Camera: centers must be 'half' or 'whole', got {centers!r}.")
        self.flip, self.centers, self.normalized = flip, centers, bool(normalized)
        self.signs = self.data.new_ones(*self._shape[:-2], 3)

    def _details(self) -> list[str]:
        return [f"flip={self.flip!r}"] if self.flip else []

    def _timed(self, geometry: Geometry, for_image: bool) -> tuple[Camera, Geometry, bool]:
        if self.data.ndim > 2:
            return super()._timed(geometry, for_image)
        frames = geometry.source.num_frames
        timed = self._map(lambda tensor: tensor.expand(frames, *tensor.shape))
        return timed, geometry, not geometry.holds(EachFrame) or len(geometry.frames) == 1

    def _motion(self, frame: Spec, chain: Chain) -> np.ndarray:
        """The matrix by which one frame's ops multiply K, in pixels with centres at halves."""
        for op in chain:
            if isinstance(op, FieldOp):
                raise InputError(f"no K can express {op.step_name}. {_ADVICE}")
        if self.flip == "keep":
            chain = tuple(op for op in chain if type(op) is not Flip)
        motion = matrix_of(frame, chain)
        motion /= motion[2, 2]
        reach = np.array([frame.width, frame.width * frame.height, frame.width * frame.height])
        turns = np.abs(motion[(1, 2, 2), (0, 0, 1)] * reach).max() > 1e-4  # of a pixel
        is_flipped = min(motion[0, 0], motion[1, 1]) < 0
        if turns or (is_flipped and self.flip == "keep"):
            raise InputError(f"no K can express a rotation or a perspective warp. {_ADVICE}")
        if is_flipped and self.flip is None:
            raise InputError(
                'the picture is flipped, so say what that does to K: ca.Camera(K, flip="negate"), '
                'flip="mirror" or flip="keep".'
            )
        return np.triu(motion)

    def _to_pixels(self, spec: Spec) -> np.ndarray:
        across, down = (spec.width, spec.height) if self.normalized else (1, 1)
        shift = 0.5 if self.centers == "whole" else 0
        return np.array([[across, 0, shift], [0, down, shift], [0, 0, 1]], float)

    def _follow(self, geometry: Geometry, resample: Resampler) -> Camera:
        frame, chains = with_length(geometry.source, 1), geometry.by_frame()
        before, after = self._to_pixels(frame), np.linalg.inv(self._to_pixels(geometry.output))
        known = {chain: after @ self._motion(frame, chain) @ before for chain in set(chains)}
        motions = torch.from_numpy(np.stack([known[chain] for chain in chains]))
        motions = motions.to(self.data.dtype).to(self.data.device, non_blocking=True)
        data, signs = (picked(t, geometry.frames).clone() for t in (self.data, self.signs))
        # A GPU may round the inputs of a matrix product to fewer bits.
        data[:, :3] = (motions[..., None] * data[:, None, :3]).sum(2)
        if self.flip == "mirror":
            mirrored = motions.diagonal(dim1=1, dim2=2).sign()
            data[..., :3] *= mirrored[:, None]
            signs *= mirrored
        return self._with(data=data + 0, signs=signs)  # adding 0 leaves no -0


def _check_plausible(matrices: torch.Tensor, normalized: bool) -> None:
    if matrices[..., 2, :2].any():
        raise ValueError("Camera: K's last row must be (0, 0, 1). If K is transposed, pass K.T.")
    is_central = (matrices[..., :2, 2] - 0.5).abs() < 0.3
    if (
        not normalized
        and (is_central & (matrices[..., :1, 0].abs() < 5)).all()
        and matrices.numel()
    ):
        raise ValueError("Camera: K seems to be in shares of the frame. Pass normalized=True.")


_ADVICE = (
    "Leave out that step. Or wrap K in ca.Keep, and use the matrix of the plan that "
    "Compose(..., with_plan=True) returns."
)
