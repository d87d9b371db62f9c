from .elm import ELM as ELM
from .elm import KernelELM as KernelELM
from .granular_kmeans import BisectingGranularKMeans as BisectingGranularKMeans
from .pnn import PNN as PNN
from .twin_svc import TwinSVC as TwinSVC
