import pickle

import numpy as np
import pytest

from bcn.core.errors import InputError
from bcn.data.safe_pickle import load_arrays
from tests.data.layouts import put

VALUE = {
    ("S1", 2): [np.arange(6.0).reshape(2, 3).T, np.float32(2), np.array(["é"]), {1}, b"", b"\xff"]
}


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_protocol(protocol, tmp_path):
    np.testing.assert_equal(load_arrays(put(tmp_path / "a", pickle.dumps(VALUE, protocol))), VALUE)


def test_python_2_and_numpy_1(tmp_path):
    data = (
        b"\x80\x02cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x02\x85cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R"
        b"(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89U\x02\x01\xfetb."
    )
    assert load_arrays(put(tmp_path / "a", data)).tolist() == [1, 254]


@pytest.mark.parametrize("wrap", [lambda call: call, lambda call: np.array([call], object)])
def test_code_is_not_run(wrap, tmp_path):
    class Call:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    with pytest.raises(InputError, match=r"io\.open"):
        load_arrays(put(tmp_path / "a", pickle.dumps(wrap(Call()))))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("data", [b"", b"plain text", pickle.dumps(VALUE)[:-20]])
def test_a_damaged_file_is_named(data, tmp_path):
    with pytest.raises(InputError, match=r"cameras\.pkl"):
        load_arrays(put(tmp_path / "cameras.pkl", data))
