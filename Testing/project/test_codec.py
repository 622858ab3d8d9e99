import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

from LungCancerSegLib.files import codec

NUMBERS = (
    arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.unsigned_integer_dtypes() | arrays.floating_dtypes()
)


@given(arrays.arrays(NUMBERS, arrays.array_shapes(min_side=0, max_dims=4)))
def test_any_array_of_numbers_comes_back_with_its_type_and_shape(array):
    store = codec.TextStore()
    data = codec.encode({"array": array}, store)
    back = codec.decode(data, dict[str, np.ndarray], codec.TextStore(store.texts))["array"]
    np.testing.assert_array_equal(back, array, strict=True)


@pytest.mark.parametrize("described", ['"object","shape":[1]', '"u1","shape":[99999,99999,99999]', '"u1","shape":[-1]'])
def test_an_array_of_objects_or_of_impossible_size_counts_as_damage(described):
    store = codec.TextStore()
    key = store.put(np.zeros(8, np.uint8))
    with pytest.raises(codec.DAMAGE):
        codec.decode(f'{{"type":{described},"key":"{key}"}}', np.ndarray, codec.TextStore(store.texts))
