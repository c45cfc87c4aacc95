"""An array that remembers what a file called its rows and columns."""

from typing import Any, Self

import numpy as np
import pandas as pd


class NamedArray(np.ndarray):
    """A NumPy array whose rows, and perhaps columns, have names.

    It is indexed by position like any array, which a series with text as its index is not.
    Picking rows, copying and elementwise arithmetic keep the names; anything else drops them.

    Attributes
    ----------
    index, columns : pandas.Index or None
        The names of the rows, and the headings of the columns (of a vector: its one heading).
    attrs : dict
        A reader's notes, as on a data frame.
    """

    index: Any = None
    columns: Any = None
    attrs: Any = ()

    @classmethod
    def of(cls, values: Any, index: Any = None, columns: Any = None, attrs: Any = ()) -> Any:
        """Return the values with these names, or as a plain array if there are none."""
        if index is None and columns is None and not attrs:
            return np.asarray(values)
        array = np.asarray(values).view(cls)
        array.index, array.columns = index, None if columns is None else pd.Index(columns)
        array.attrs = attrs
        return array

    @property
    def _notes(self) -> tuple[Any, ...]:
        return self.index, self.columns, self.attrs

    def copy(self, *args: Any, **kwargs: Any) -> Self:
        """Copy the values, with their names."""
        return self.of(np.asarray(self).copy(*args, **kwargs), *self._notes)

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        """Convert the values, and keep their names."""
        return self.of(np.asarray(self).astype(*args, **kwargs), *self._notes)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Self:
        return self.copy()

    def __reduce__(self) -> Any:
        return NamedArray.of, (np.asarray(self), *self._notes)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __getitem__(self, key: Any) -> Any:
        values = np.asarray(self)[key]
        rows, *rest = key if isinstance(key, tuple) and key else (key,)
        picks_rows = isinstance(rows, slice) or np.ndim(rows) == 1
        if not picks_rows or not np.ndim(values):
            return values
        if all(part is ... for part in rest):
            columns = self.columns
        elif isinstance(rest[0], slice) or isinstance(rows, slice) or np.isscalar(rest[0]):
            columns = None
        else:  # single entries, as in y[rows, columns]
            return values
        return self.of(
            values, None if self.index is None else self.index[rows], columns, self.attrs
        )

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if context is not None and array.shape == self.shape:  # an elementwise function
            return self.of(array, *self._notes)
        return np.asarray(array)[()] if return_scalar else np.asarray(array)


def as_pandas(values: Any) -> Any:
    """Turn a :class:`NamedArray` into a series or data frame, and return anything else as it is."""
    if not isinstance(values, NamedArray) or (values.index is None and values.columns is None):
        return values
    if values.ndim == 1:
        return pd.Series(np.asarray(values), values.index)
    return pd.DataFrame(np.asarray(values), values.index, values.columns, copy=False)
