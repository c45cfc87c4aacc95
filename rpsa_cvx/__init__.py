"""Learn a common space across modalities, with a certificate of how good each answer is.

The public names are listed in ``__init__.pyi`` and imported on first use, so that importing the
package loads no solver.
"""

from importlib.metadata import version

import lazy_loader

from rpsa_cvx._utils.moved import keep_old_paths

__version__ = version("rpsa-cvx")
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
keep_old_paths()
