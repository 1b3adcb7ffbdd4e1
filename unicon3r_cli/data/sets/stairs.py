"""A flight of stairs that climbs along +Z from the stage's current origin to a landing."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from unicon3r_cli.data.sets.stage import GROUND, Stage


@dataclass(frozen=True)
class Flight:
    width: float
    rise: float
    run: float
    steps: int
    landing: float
    """Its length, from the last step's edge."""

    @classmethod
    def random(cls, rng: np.random.Generator, most: int = 12) -> "Flight":
        u = rng.uniform
        return cls(u(1.1, 4), u(0.14, 0.19), u(0.27, 0.38), int(rng.integers(max(most // 4, 2), most + 1)), 1.3)

    def height(self, z: Float[np.ndarray, "*batch"] | float) -> Float[np.ndarray, "*batch"]:
        return self.rise * np.clip(np.floor(z / self.run) + 1, 0, self.steps)

    def build(self, s: Stage) -> None:
        u = s.rng.uniform
        last = (self.steps - 1) * self.run
        top = self.steps * self.rise
        look = s.material(s.pick("floor", "floor", "wood", "plain"))
        end = last + self.landing
        tread = s.pick(look, look, s.finish())
        for step in range(self.steps):
            front = step * self.run
            s.solid("box", (self.width, self.rise - 0.002, end - front), look, (0, step * self.rise, (front + end) / 2))
            base = (0, (step + 1) * self.rise - 0.03, front + self.run / 2 - 0.01)
            s.solid("box", (self.width + 0.004, 0.03, self.run), tread, base)
        if self.landing > 5:  # another storey
            size = (self.width, 0.002, self.landing - self.run)
            base = (0, top - 0.002, (last + self.run + end) / 2)
            s.solid("box", size, replace(look, label=GROUND), base)
        metal = s.metal()
        spacing = s.pick(0.13, 0.9)
        for x in (-self.width / 2 + 0.04, self.width / 2 - 0.04):
            if (kind := u()) < 0.5:
                rail = np.array([(x, self.rise + 0.9, 0), (x, top + 0.9, last), (x, top + 0.9, end)])
                s.rods(rail, 0.045, metal)
                posts = [[(x, 0, z), (x, np.interp(z, rail[:, 2], rail[:, 1]), z)] for z in np.arange(0, end, spacing)]
                s.rods(posts, 0.02 + spacing / 40, metal)
            elif kind < 0.65:
                wall = s.material(s.pick("wall", "plain"), 2)
                s.solid("box", (0.2, top + u(0.3, 2), end), wall, (x + np.sign(x) * 0.14, 0, end / 2))


def stairs(s: Stage) -> None:
    flight = Flight.random(s.rng)
    flight.build(s)
    s.subject(flight.steps * flight.rise / 3, 3.0)
