from .selectors import ChaoticGASelector as ChaoticGASelector
from .selectors import RoughSetSelector as RoughSetSelector
