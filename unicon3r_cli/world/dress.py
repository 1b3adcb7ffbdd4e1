"""Put a result's people into the user's own SMPL-X body."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from jaxtyping import Float

from unicon3r_cli.body.licensed import nearest_vertices
from unicon3r_cli.body.model import Body
from unicon3r_cli.body.skeleton import JOINT
from unicon3r_cli.result import Result

_nearest = lru_cache(1)(nearest_vertices)
BETAS = 10
SHAPES = 20
"""The betas, then the expression's coefficients."""


def dressed(result: Result, body: Body, shapes: Float[np.ndarray, "rows shapes"], by_head: bool) -> Result:
    """`shapes` are each row's betas and expression; a person keeps their last betas, brought to their stature.

    A body keeps its pelvis's place on the ground and its lowest point's height, or else its head's place.
    """
    shapes = shapes[:, : body.vertex_directions.shape[-1]].astype(np.float32)
    for person in result.people:
        rows = np.flatnonzero(result.person == person)
        shapes[rows, :BETAS] = _betas(body, shapes[rows[-1]], result.body.stature(result.shape[rows[-1]]))
    joints = body.joints(result.pose, np.zeros(3), shapes)
    anchor = JOINT["head" if by_head else "pelvis"]
    translation = (result.joints - joints)[:, anchor].astype(np.float32)
    for rows in () if by_head else (np.flatnonzero(result.person == person) for person in result.people):
        wanted = result.body.lowest(result.pose[rows], result.translation[rows], result.shape[rows[0]])
        translation[rows, 1] += wanted - body.lowest(result.pose[rows], translation[rows], shapes[rows[0]])
    return replace(
        result,
        meta=result.meta | {"body": {"name": body.name, "sha256": body.sha256}},
        own_body=body,
        translation=translation,
        shape=shapes,
        joints=(joints + translation[:, None]).astype(np.float32),
        contact=result.contact[:, _nearest(result.body, body)],
        faces=body.faces,
    )


def wearing(result: Result, body: Body) -> Result:
    """A stored result, in this body."""
    if result.meta["body"]["name"] == body.name:
        return replace(result, own_body=body)
    worn = dressed(result, body, np.zeros((len(result.person), SHAPES)), by_head=False)
    return worn if result.vertices is None else worn.with_vertices()


def _betas(body: Body, shape: Float[np.ndarray, " shapes"], stature: float) -> Float[np.ndarray, " betas"]:
    """Those of this stature that come nearest to the same body, made larger or smaller."""
    vertices = body.rest_vertices(shape)
    directions = body.vertex_directions[..., :BETAS]
    ends = [vertices[:, 1].argmax(), vertices[:, 1].argmin()]
    moves = (directions - directions.mean(0)).reshape(-1, BETAS)
    change = np.linalg.lstsq(moves, (vertices - vertices.mean(0)).ravel())[0]
    return shape[:BETAS] + change * (stature - np.ptp(vertices[:, 1])) / (np.subtract(*directions[ends, 1]) @ change)
