"""Results as the plain data that strict JSON can hold. It imports nothing heavy."""

import math
from typing import Any


def plain(value: Any) -> Any:
    """Turn arrays and tuples into lists, named tuples into dicts, and NaN or infinity into None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else repr(value)
