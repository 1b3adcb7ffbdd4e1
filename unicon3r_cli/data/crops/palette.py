"""A scene's materials. Each is drawn anew for every view, so one geometry gives pictures that look unrelated."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from unicon3r_cli.data.crops.dice import Dice
from unicon3r_cli.data.crops.records import LAYER, MATERIAL, NONE
from unicon3r_cli.data.sets.textures import Textures, colour

FAR = 99.0
"""Metres: an edge that is never reached."""


class Material(NamedTuple):
    """The fields of `MATERIAL`."""

    texture: int
    own_colours: bool
    cut_out: bool
    colour: Float[np.ndarray, " 3"]
    pattern: int = NONE
    repeats: float = 1.0
    strength: float = 0.0
    gloss: float = 0.0
    folds: float = 0.0


class Layer(NamedTuple):
    """The fields of `LAYER`."""

    upper: int
    lower: int
    socks: int = NONE
    bare: int = NONE
    sleeve: float = FAR
    collar: float = FAR
    midriff: float = -FAR
    waist: float = -FAR
    hem: float = -FAR
    sock: float = -FAR
    opening: float = 0.0


class Palette:
    """Its methods add a material or a layer, and give its number. The first material is the floor."""

    def __init__(self, textures: Textures, dice: Dice) -> None:
        self.textures = textures
        self.dice = dice
        self._materials: list[Callable[[], Material]] = [self._floor]
        self._layers: list[Layer] = []

    def materials(self) -> Shaped[np.ndarray, " materials"]:
        return np.array([draw() for draw in self._materials], MATERIAL)

    def layers(self) -> Shaped[np.ndarray, " layers"]:
        return np.array(self._layers, LAYER)

    def layer(self, layer: Layer) -> int:
        self._layers.append(layer)
        return len(self._layers) - 1

    def plain(self, material: int) -> int:
        return self.layer(Layer(material, material))

    def skin(self, skins: range) -> int:
        def draw() -> Material:
            dice = self.dice
            tint = dice.between(0.75, 1.25) * dice.uniform(0.95, 1.05, 3)
            marks = dice.between(0, 0.35) ** 2
            pattern = self.textures.pick("any", dice)
            gloss = dice.between(0, 0.35) ** 2
            return Material(dice.pick(skins), True, False, tint, pattern, dice.scale(1, 4), marks, gloss, 0.3 * marks)

        return self._add(draw)

    def cloth(self, texture: int = NONE, cut_out: bool = False, folds: float = 0.45) -> int:
        def draw() -> Material:
            dice = self.dice
            own = texture != NONE and dice.chance(0.25)
            dye = dice.between(0.5, 1.2) * dice.uniform(0.88, 1.12, 3) if own else self._dye()
            pattern = self.textures.pick(dice.pick(["any", "any", "cloth", "print", "grid"]), dice)
            strength = 0.0 if own else dice.pick([0.0, 0.0, 0.06, 0.12, 0.35, 0.9])
            gloss = dice.between(0, 0.25) ** 2
            wrinkles = dice.between(0, folds)
            return Material(texture, own, cut_out, dye, pattern, dice.scale(0.8, 5), strength, gloss, wrinkles)

        return self._add(draw)

    def hair(self, texture: int) -> int:
        def draw() -> Material:
            dice = self.dice
            natural = dice.scale(0.06, 0.8) * np.array([1, dice.between(0.7, 0.95), dice.between(0.5, 0.85)])
            dye = colour(dice) if dice.chance(0.1) else natural
            return Material(texture, False, True, dye, gloss=dice.between(0, 0.06), folds=0.2)

        return self._add(draw)

    def textured(self, texture: int) -> int:
        return self._add(lambda: Material(texture, True, False, np.ones(3)))

    def prop(self) -> int:
        def draw() -> Material:
            dice = self.dice
            pattern = self.textures.pick(dice.pick(["any", "any", "wood", "print", "grid", "page"]), dice)
            strength = dice.pick([0.0, 0.2, 1.0])
            return Material(NONE, False, False, colour(dice), pattern, dice.scale(0.5, 3), strength, dice.random() ** 4)

        return self._add(draw)

    def _add(self, draw: Callable[[], Material]) -> int:
        self._materials.append(draw)
        return len(self._materials) - 1

    def _dye(self) -> Float[np.ndarray, " 3"]:
        """Much clothing is nearly black, which hides where limbs cross."""
        return colour(self.dice) * self.dice.pick([1, 1, 0.6, 0.25]) + 0.03

    def _floor(self) -> Material:
        dice = self.dice
        pattern = self.textures.pick(dice.pick(["floor", "floor", "terrain", "terrain", "grid", "any"]), dice)
        pattern = NONE if dice.chance(0.35) else pattern
        return Material(NONE, False, False, colour(dice), pattern, dice.scale(0.25, 1.5), dice.pick([0.1, 0.4, 1, 1]))
