import numpy as np
import pytest
from models import RNG, partials
from numpy.testing import assert_allclose
from scipy import sparse

from enzyme_numba import sparse_jacobian


def chain(u, stiffness):
    out = u**3
    out[1:] += stiffness * np.sin(u[:-1])
    out[:-1] += u[1:] * u[:-1]
    return out


def band(n, offsets=(-1, 0, 1)):
    return sparse.diags_array([1.0] * len(offsets), offsets=offsets, shape=(n, n))


def test_a_band_takes_as_many_colours_as_it_is_wide():
    u, jacobian = RNG.normal(size=40), sparse_jacobian(chain, band(40))
    found = jacobian(u, stiffness=2.0)
    assert (jacobian.colours, found.nnz) == (3, 118)
    assert_allclose(found.toarray(), partials(chain, u, 2.0), atol=1e-14)


def test_a_full_row_is_coloured_by_rows():
    def f(scale, a):
        return np.append(a.ravel() ** 2, scale * np.sum(a * a[0, 0]))

    a = np.asfortranarray(RNG.normal(size=(3, 4)))
    expected = partials(lambda x: f(2.0, x), a).reshape(13, 12)
    jacobian = sparse_jacobian(f, expected != 0, argnums=1)
    assert jacobian.colours == 2
    assert_allclose(jacobian(2.0, a).toarray(), expected)


def test_a_wrong_pattern_is_an_error():
    with pytest.raises(ValueError, match="entry in row 1 that its pattern lacks"):
        sparse_jacobian(chain, band(9, (0, 1)))(RNG.normal(size=9), 2.0)
    with pytest.raises(ValueError, match="a row for each result"):
        sparse_jacobian(chain, band(8))(RNG.normal(size=9), 2.0)
