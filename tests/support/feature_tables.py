"""Feature tables of synthetic datasets."""

from fire.pipelines.registry import get_pipeline
from fire.steps import DatasetOptions, extract_features, prepare_dataset


def generate_feature_tables(name, directory, config, file_count, test_size):
    """Generate a dataset for the pipeline `name` in `directory`, and return its feature table by method."""
    pipeline, options = get_pipeline(name), DatasetOptions(test_size)
    pipeline.generate_dataset(directory, file_count, 0)
    dataset = prepare_dataset(pipeline, pipeline.load_dataset(directory), config, options)
    return extract_features(pipeline, dataset, config, options)[1]
