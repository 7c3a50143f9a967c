"""Which of a tagged image's best proposals take a tag.

A rule takes (B, 1, R) objectness and areas, and the (B, T, R) probabilities of each image's T tags.
It returns (B, T, R) weights, by which proposals are drawn as samples of each tag.
"""

from torch import Tensor


def weigh_equally(objectness: Tensor, areas: Tensor, probabilities: Tensor) -> Tensor:
    """The paper's rule."""
    return probabilities.new_ones(probabilities.shape)


def weigh_largest(objectness: Tensor, areas: Tensor, probabilities: Tensor) -> Tensor:
    """Detic's rule."""
    return (areas == areas.amax(-1, keepdim=True)).float().expand_as(probabilities)


def weigh_likeliest(objectness: Tensor, areas: Tensor, probabilities: Tensor) -> Tensor:
    """A large, clear object that is not known as something else, as a rider is as a person."""
    return (objectness / objectness.amax(-1, keepdim=True)) ** 3 * areas.sqrt() * probabilities


TAG_RULES = {"each": weigh_equally, "largest": weigh_largest, "likeliest": weigh_likeliest}
