"""Feature selection with rough sets and genetic algorithms."""

import lazy_loader

# Load the names in __init__.pyi on first access: importing scikit-learn takes over a second.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
