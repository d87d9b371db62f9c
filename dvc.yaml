# The stage graph; docs/architecture.md draws it. A stage receives only the params that it lists.
# The slow stages (features, tune) list the code that can affect their outputs; the others list all code.
stages:
  demo:
    cmd: python -m flows demo
    params: [demo]
    deps: [flows, fire]
    outs: [data/demo]

  # flames: fire in images
  flames-features:
    cmd: python -m flows flames-features
    params: [seed, split.test_share, data.root, data.flames, data.skip_unreadable,
             flames.methods, flames.positive, flames.features]
    deps: ["${data.root}/${data.flames}", data/fingerprints/flames,
           flows, fire/steps.py, fire/pipelines/base.py, fire/pipelines/flames,
           fire/training/config.py, fire/inference, fire/features, fire/datasets, fire/vision, fire/io,
           fire/networks]
    outs: [data/artifacts/flames/manifest.parquet, data/artifacts/flames/features]
  flames-tune:
    foreach: ${flames.methods}
    do:
      cmd: python -m flows flames-tune ${item}
      params: [seed, flames.tune]
      deps: ["data/artifacts/flames/features/${item}.parquet",
             flows, fire/steps.py, fire/pipelines/base.py, fire/pipelines/flames, fire/utils/version.py,
             fire/training, fire/inference, fire/features, fire/datasets, fire/models, fire/io,
             fire/search, fire/vision]
      outs:
        - data/artifacts/flames/models/${item}.safetensors
        - data/artifacts/flames/tuning/${item}-search.parquet
  flames-evaluate:
    cmd: python -m flows flames-evaluate
    params: [data.root, data.flames, flames.methods]
    deps: ["${data.root}/${data.flames}", data/artifacts/flames/manifest.parquet, data/artifacts/flames/features,
           data/artifacts/flames/models, data/artifacts/flames/tuning, flows, fire]
    outs:
      - data/artifacts/flames/predictions.parquet
      - data/artifacts/flames/mistakes.parquet
      - data/artifacts/flames/tables
      - data/artifacts/flames/plots
      - data/artifacts/flames/seconds.json
    metrics: [data/artifacts/flames/metrics.json]
  flames-compare:
    cmd: python -m flows flames-compare
    params: [seed, data.root, data.flames, flames.methods, flames.compare]
    deps: ["${data.root}/${data.flames}", data/artifacts/flames/manifest.parquet, data/artifacts/flames/features,
           flows, fire]
    outs: [data/artifacts/flames/compare]

  # clips: fire in video
  clips-features:
    cmd: python -m flows clips-features
    params: [seed, split.test_share, data.root, data.clips, data.skip_unreadable,
             clips.methods, clips.positive, clips.features]
    deps: ["${data.root}/${data.clips}", data/fingerprints/clips,
           flows, fire/steps.py, fire/pipelines/base.py, fire/pipelines/clips,
           fire/training/config.py, fire/inference, fire/features, fire/datasets, fire/vision, fire/io]
    outs: [data/artifacts/clips/manifest.parquet, data/artifacts/clips/features]
  clips-discretize:
    cmd: python -m flows clips-discretize
    params: [clips.methods, clips.discretize]
    deps: [data/artifacts/clips/features, flows, fire]
    outs: [data/artifacts/clips/discretize]
  clips-tune:
    foreach: ${clips.methods}
    do:
      cmd: python -m flows clips-tune ${item}
      params: [seed, clips.discretize, clips.tune]
      deps: ["data/artifacts/clips/features/${item}.parquet",
             flows, fire/steps.py, fire/pipelines/base.py, fire/pipelines/clips, fire/utils/version.py,
             fire/training, fire/inference, fire/features, fire/datasets, fire/models, fire/io,
             fire/search, fire/selection, fire/vision]
      outs:
        - data/artifacts/clips/models/${item}.safetensors
        - data/artifacts/clips/tuning/${item}-search.parquet
        - data/artifacts/clips/tuning/${item}-reduct.parquet
        - data/artifacts/clips/tuning/${item}-rules.parquet
        - data/artifacts/clips/tuning/${item}-generations.parquet
  clips-evaluate:  # depends on discretize/ only so that `dvc repro clips-evaluate` writes it too
    cmd: python -m flows clips-evaluate
    params: [data.root, data.clips, clips.methods, seed, clips.discretize, clips.compare]
    deps: ["${data.root}/${data.clips}", data/artifacts/clips/manifest.parquet, data/artifacts/clips/features,
           data/artifacts/clips/models, data/artifacts/clips/tuning, data/artifacts/clips/discretize, flows, fire]
    outs:
      - data/artifacts/clips/predictions.parquet
      - data/artifacts/clips/windows.parquet
      - data/artifacts/clips/mistakes.parquet
      - data/artifacts/clips/tables
      - data/artifacts/clips/plots
      - data/artifacts/clips/seconds.json
    metrics: [data/artifacts/clips/metrics.json]

  # masks: flame segmentation
  masks-features:
    cmd: python -m flows masks-features
    params: [seed, split.test_share, data.root, data.masks, data.skip_unreadable,
             masks.methods, masks.features]
    deps: ["${data.root}/${data.masks}", data/fingerprints/masks,
           flows, fire/steps.py, fire/pipelines/base.py, fire/pipelines/masks,
           fire/training/config.py, fire/inference, fire/features, fire/datasets, fire/vision, fire/io]
    outs: [data/artifacts/masks/manifest.parquet, data/artifacts/masks/features]
  masks-tune:
    foreach: ${masks.methods}
    do:
      cmd: python -m flows masks-tune ${item}
      params: [seed, masks.tune]
      deps: ["data/artifacts/masks/features/${item}.parquet",
             flows, fire/steps.py, fire/pipelines/base.py, fire/pipelines/masks, fire/utils/version.py,
             fire/training, fire/inference, fire/features, fire/datasets, fire/models, fire/io,
             fire/vision]
      outs:
        - data/artifacts/masks/models/${item}.safetensors
        - data/artifacts/masks/tuning/${item}-loss.parquet
  masks-evaluate:
    cmd: python -m flows masks-evaluate
    params: [data.root, data.masks, masks.methods, seed, masks.compare]
    deps: ["${data.root}/${data.masks}", data/artifacts/masks/manifest.parquet, data/artifacts/masks/features,
           data/artifacts/masks/models, data/artifacts/masks/tuning, flows, fire]
    outs:
      - data/artifacts/masks/predictions.parquet
      - data/artifacts/masks/regions.parquet
      - data/artifacts/masks/masks
      - data/artifacts/masks/tables
      - data/artifacts/masks/plots
      - data/artifacts/masks/seconds.json
    metrics: [data/artifacts/masks/metrics.json]

  # bottles: bottle color
  bottles-features:
    cmd: python -m flows bottles-features
    params: [seed, split.test_share, data.root, data.bottles, data.skip_unreadable,
             bottles.methods, bottles.positive, bottles.features]
    deps: ["${data.root}/${data.bottles}", data/fingerprints/bottles,
           flows, fire/steps.py, fire/pipelines/base.py, fire/pipelines/bottles,
           fire/training/config.py, fire/inference, fire/features, fire/datasets, fire/vision, fire/io]
    outs: [data/artifacts/bottles/manifest.parquet, data/artifacts/bottles/features]
  bottles-tune:
    foreach: ${bottles.methods}
    do:
      cmd: python -m flows bottles-tune ${item}
      params: [seed, bottles.tune]
      deps: ["data/artifacts/bottles/features/${item}.parquet",
             flows, fire/steps.py, fire/pipelines/base.py, fire/pipelines/bottles, fire/utils/version.py,
             fire/training, fire/inference, fire/features, fire/datasets, fire/models, fire/io,
             fire/search, fire/vision]
      outs:
        - data/artifacts/bottles/models/${item}.safetensors
        - data/artifacts/bottles/tuning/${item}-search.parquet
  bottles-evaluate:
    cmd: python -m flows bottles-evaluate
    params: [data.root, data.bottles, bottles.methods, seed, bottles.compare]
    deps: ["${data.root}/${data.bottles}", data/artifacts/bottles/manifest.parquet, data/artifacts/bottles/features,
           data/artifacts/bottles/models, data/artifacts/bottles/tuning, flows, fire]
    outs:
      - data/artifacts/bottles/predictions.parquet
      - data/artifacts/bottles/mistakes.parquet
      - data/artifacts/bottles/tables
      - data/artifacts/bottles/plots
      - data/artifacts/bottles/seconds.json
    metrics: [data/artifacts/bottles/metrics.json]

  # shapes: object class
  shapes-features:
    cmd: python -m flows shapes-features
    params: [seed, split.test_share, data.root, data.shapes, data.skip_unreadable,
             shapes.methods, shapes.positive, shapes.features]
    deps: ["${data.root}/${data.shapes}", data/fingerprints/shapes,
           flows, fire/steps.py, fire/pipelines/base.py, fire/pipelines/shapes,
           fire/training/config.py, fire/inference, fire/features, fire/datasets, fire/vision, fire/io]
    outs: [data/artifacts/shapes/manifest.parquet, data/artifacts/shapes/features]
  shapes-tune:
    foreach: ${shapes.methods}
    do:
      cmd: python -m flows shapes-tune ${item}
      params: [seed, shapes.tune]
      deps: ["data/artifacts/shapes/features/${item}.parquet",
             flows, fire/steps.py, fire/pipelines/base.py, fire/pipelines/shapes, fire/utils/version.py,
             fire/training, fire/inference, fire/features, fire/datasets, fire/models, fire/io,
             fire/search, fire/selection, fire/vision]
      outs:
        - data/artifacts/shapes/models/${item}.safetensors
        - data/artifacts/shapes/tuning/${item}-descriptors.parquet
        - data/artifacts/shapes/tuning/${item}-selection.parquet
        - data/artifacts/shapes/tuning/${item}-search.parquet
        - data/artifacts/shapes/tuning/${item}-classifiers.parquet
  shapes-evaluate:
    cmd: python -m flows shapes-evaluate
    params: [data.root, data.shapes, shapes.methods, seed, shapes.compare]
    deps: ["${data.root}/${data.shapes}", data/artifacts/shapes/manifest.parquet, data/artifacts/shapes/features,
           data/artifacts/shapes/models, data/artifacts/shapes/tuning, flows, fire]
    outs:
      - data/artifacts/shapes/predictions.parquet
      - data/artifacts/shapes/mistakes.parquet
      - data/artifacts/shapes/tables
      - data/artifacts/shapes/plots
      - data/artifacts/shapes/seconds.json
    metrics: [data/artifacts/shapes/metrics.json]

  # boxes: object detection. DVC has no conditionals, so only the `foreach` stages depend on the dataset and on
  # torch. With an empty boxes.methods they do not exist, and the other two write empty outputs.
  boxes-checksum:
    foreach: ${boxes.methods}
    do:
      cmd: python -m flows boxes-checksum ${item}
      params: [data.root, data.boxes]
      deps: ["${data.root}/${data.boxes}", flows, fire]
      outs: ["data/fingerprints/boxes/.${item}.sha256"]
  boxes-features:
    cmd: python -m flows boxes-features
    params: [seed, split.test_share, data.root, data.boxes, data.skip_unreadable,
             boxes.methods, boxes.positive, boxes.features, boxes.tune.base]
    deps: [data/fingerprints/boxes,
           flows, fire/steps.py, fire/pipelines/base.py, fire/pipelines/boxes,
           fire/inference, fire/features, fire/datasets, fire/vision, fire/io, fire/networks]
    outs:
      - data/artifacts/boxes/manifest.parquet
      - data/artifacts/boxes/features
      - data/artifacts/boxes/models/.keep
      - data/artifacts/boxes/tuning/.keep
  boxes-tune:
    foreach: ${boxes.methods}
    do:
      cmd: python -m flows boxes-tune ${item}
      params: [seed, boxes.tune]
      deps: ["data/artifacts/boxes/features/${item}.parquet",
             flows, fire/steps.py, fire/pipelines/base.py, fire/pipelines/boxes, fire/utils/version.py,
             fire/inference, fire/features, fire/datasets, fire/vision, fire/io, fire/networks]
      outs:
        - data/artifacts/boxes/models/${item}.safetensors
        - data/artifacts/boxes/tuning/${item}-loss.parquet
  boxes-evaluate:
    cmd: python -m flows boxes-evaluate
    params: [data.root, data.boxes, boxes.methods, seed]
    deps: [data/artifacts/boxes/manifest.parquet, data/artifacts/boxes/features,
           data/artifacts/boxes/models, data/artifacts/boxes/tuning, flows, fire]
    outs:
      - data/artifacts/boxes/predictions.parquet
      - data/artifacts/boxes/detections.parquet
      - data/artifacts/boxes/precision_recall.parquet
      - data/artifacts/boxes/tables
      - data/artifacts/boxes/plots
      - data/artifacts/boxes/seconds.json
    metrics: [data/artifacts/boxes/metrics.json]

  report:
    cmd: python -m flows report
    deps: [data/artifacts/flames, data/artifacts/clips, data/artifacts/masks, data/artifacts/bottles,
           data/artifacts/shapes, data/artifacts/boxes, flows, fire]
    outs: [data/artifacts/report.html]

plots:  # without boxes, since `dvc plots` warns about a directory that has no plot
  - data/artifacts/flames/compare/plots
  - data/artifacts/flames/plots
  - data/artifacts/clips/plots
  - data/artifacts/masks/plots
  - data/artifacts/bottles/plots
  - data/artifacts/shapes/plots
