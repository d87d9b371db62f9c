"""Small, tuned, versioned vision models on a CPU."""

import lazy_loader

# Names load on first use, from the stub beside this file, so that `import fire` costs nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
