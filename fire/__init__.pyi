from .api import evaluate as evaluate
from .api import predict as predict
from .api import train as train
from .detection.detector import detect as detect
from .detection.video import watch as watch
from .pipelines.registry import load_model as load_model
from .utils.errors import InputError as InputError
