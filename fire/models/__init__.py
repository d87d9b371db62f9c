"""The papers' learners, as scikit-learn estimators."""

import lazy_loader

# Names load on first use, from the stub beside this file: scikit-learn alone takes over a second.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
