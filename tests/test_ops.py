"""An op states all of its traits."""

import pytest

from clipaug.plan import ops


def test_an_op_that_leaves_out_a_trait_cannot_be_defined():
    with pytest.raises(
        TypeError, match=r"Boost must define assumes_unit_range, depends_on_frame\.$"
    ):

        class Boost(ops.PointwiseOp):
            factor: float
            reads_whole_clip = False

            def after(self, spec):
                return spec

            def lower(self, stage):
                pass

    with pytest.raises(TypeError, match=r"Shift must define .*for_planes.*may_cut.*undo"):

        class Shift(ops.AxisAlignedOp):
            pixels: int

    assert not {"Boost", "Shift"} & ops.OP_TYPES.keys()


def test_ops_of_two_classes_are_never_equal():
    assert ops.Flip(True) != ops.Posterize(1)
    assert len({ops.Flip(True), ops.Flip(True), ops.Posterize(1), ops.Solarize(1)}) == 3
