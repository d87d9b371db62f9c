# What the tests change in params.yaml.
demo: {flames: 24, clips: 12, masks: 8, bottles: 24, shapes: 24, boxes: 24}
flames:
  tune: {budget: 10, folds: 3}
  compare: {runs: 2, budget: 8, optimizers: [iafsa, pso]}
clips:
  tune: {budget: 6, folds: 2}
masks:
  tune: {steps: 100}
  compare: {images: 2}
bottles:
  tune: {budget: 6, folds: 3}
shapes:
  tune: {budget: 6, folds: 3}
boxes:
  features: {image_size: 64}
  tune: {epochs: 1, min_steps: 4, batch_size: 4}
