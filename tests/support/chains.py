"""Random chains of all ops."""

import clipaug as ca
from tests.support import general_steps, geometry_steps, pixel_steps

MAKERS = [*geometry_steps.MAKERS, *pixel_steps.MAKERS, *general_steps.MAKERS]


def _elastic(rand, spec):
    return ca.ElasticTransform(rand.uniform(0, 30), rand.uniform(0, 2), rand.choice([0, 2, 3]))


def _per_frame(rand, spec):
    steps = [ca.RandomHorizontalFlip(), ca.RandomAffine(20, interpolation="bilinear")]
    return rand.choice([ca.PerFrame, ca.Drift])([*rand.sample(steps, 1), ca.GaussianNoise()])


class _RandomChain(ca.Transform):
    def __init__(self, rand, makers, most):
        super().__init__()
        self.rand, self.makers, self.most = rand, makers, most

    def draw(self, rng, spec):
        rand = self.rand
        if self.makers is MAKERS and rand.random() < 0.05:
            return rand.choice([_elastic, _per_frame, _per_frame])(rand, spec)
        # Crops and flips are what fusing moves other ops past, so they come up more often.
        makers = [
            *self.makers,
            *[geometry_steps.crop, geometry_steps.flip] * (len(self.makers) // 8),
        ]
        return rand.choice(makers)(rand, spec, self.most).transform


def random_plan(rand, clip, most, makers=MAKERS):
    steps = [_RandomChain(rand, makers, most) for _ in range(rand.randint(2, 6))]
    return ca.Compose(steps, layout="TCHW").sample(clip, seed=rand.getrandbits(32))
