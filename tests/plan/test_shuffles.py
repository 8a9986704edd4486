import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codegen.plan.tiles.shuffles import derive_network
from tests.support.effort import examples


def in_vectors(elements, lanes):
    return [tuple(vector) for vector in np.reshape(elements, (-1, lanes)).tolist()]


def checked_network(sources, destinations):
    network, vectors = derive_network(sources, destinations), list(sources)
    for shuffle in network.shuffles:
        both = np.reshape(
            vectors[shuffle.left] + vectors[shuffle.right], (2 * len(shuffle.picks), -1)
        )
        vectors.append(tuple(both[list(shuffle.picks)].ravel().tolist()))
    assert [vectors[result] for result in network.results] == destinations
    return network


@settings(max_examples=examples(200))
@given(data=st.data(), lanes=st.sampled_from([2, 4, 8, 16]), count=st.integers(1, 9))
def test_any_rearrangement_is_reached(data, lanes, count):
    shuffled = data.draw(st.permutations(range(lanes * count)))
    checked_network(in_vectors(range(lanes * count), lanes), in_vectors(shuffled, lanes))


@pytest.mark.parametrize(("side", "count"), [(2, 2), (4, 8), (8, 24), (16, 64)])
def test_a_square_takes_n_log_n_interleaves(side, count):
    square = np.arange(side * side).reshape(side, side)
    network = checked_network(in_vectors(square, side), in_vectors(square.T, side))
    assert len(network.shuffles) == count
    assert all(shuffle.is_interleave for shuffle in network.shuffles)


def test_rgb_takes_six_shuffles():
    pixels = np.arange(48).reshape(16, 3)
    assert len(checked_network(in_vectors(pixels, 16), in_vectors(pixels.T, 16)).shuffles) <= 6
