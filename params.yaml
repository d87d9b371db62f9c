# Change a value and run `dvc repro`: only the stages that read it run again. See docs/params.md.
#
# In each pipeline, `methods` lists the variants to train and compare: `paper` follows the source paper, and
# `full` is flamelab's more accurate one. `features` configures feature extraction, `tune` training, and
# `compare` the reproduction of the paper's experiments.
#
# An `optimizer` searches hyperparameters. It is one of: iafsa (improved artificial fish swarm), afsa
# (artificial fish swarm), pso (particle swarm), ga (genetic algorithm), foa (fruit fly), gso (glowworm
# swarm), grid, random. Each of its evaluations cross-validates one hyperparameter setting.
seed: 0  # Random seed of splits, folds and searches.

data:
  root: data/demo  # Parent directory of the datasets. `flamelab download` writes to data/public.
  # Each pipeline's dataset directory, relative to `root`: `../custom` is data/custom.
  flames: flames
  clips: clips
  masks: masks
  bottles: bottles
  shapes: shapes
  boxes: boxes
  skip_unreadable: false  # true logs unreadable files and continues; false stops with an error.

split:
  test_share: 0.3  # Test fraction, in (0, 1), for a dataset without a test split. Groups are not split.

demo:  # The synthetic datasets in data/demo: their random seed, and each one's number of images or videos.
  seed: 0
  flames: 160
  clips: 16
  masks: 24
  bottles: 90
  shapes: 90
  boxes: 60

flames:  # Image classification: fire or interference (non-fire), by a twin SVM.
  # Any of: paper (8 features), full (1,120 color, texture and shape features), hybrid (full's regional
  # features and a MobileNetV3 embedding), deep (DINOv2), vgg16. The last two need the `deep` extra.
  methods: [paper, full]
  positive: fire  # Name of the positive class, whose probability is the score, or null.
  features:
    grey_levels: 16  # paper: gray levels of the co-occurrence matrix, 2 to 256.
  tune:  # Search for the twin SVM's penalties c1 and c2 and its kernel width sigma.
    optimizer: iafsa  # iafsa, afsa, pso, ga, foa, gso, grid or random.
    budget: 60  # Maximum number of evaluations.
    folds: 10  # Cross-validation folds per evaluation, 2 to 100.
    whitening: 0.5  # full: strength of the PCA whitening of the regional features, 0 (none) to 1.
    ridge: 0.125  # full: L2 penalty on the twin SVM's coefficients, above 0.
    landmarks: 1000  # Maximum number of training images kept as kernel centers, 10 to 6000.
    threshold:  # Set at most one target. With none, the most probable class is predicted.
      recall: null  # Target fraction of positives that are detected, in (0, 1].
      false_alarm_rate: null  # Target fraction of negatives that are predicted positive, in [0, 1).
  compare:  # Comparison of optimizers at equal budgets.
    optimizers: [iafsa, afsa, pso, ga, foa, gso, grid, random]  # Each one tunes the twin SVM.
    features: paper  # Their input: paper, full, hybrid or deep. If it is not computed, the first of `methods`.
    runs: 3  # Searches per optimizer, each with a different seed, 1 to 100.
    budget: 60  # Maximum number of evaluations per search.
    folds: 3  # Cross-validation folds per evaluation, 2 to 100.
    networks: []  # Pretrained networks to add: vgg16, deep (DINOv2). Both need the `deep` extra.

clips:  # Video classification: fire or interference in each 1-second window, by rough sets and an SVM.
  methods: [paper, full]  # Any of: paper (6 candidate-region features), full (also motion and appearance).
  positive: fire  # Name of the positive class, which raises the alarm, or null.
  features:  # Color thresholds of the candidate flame region.
    brightness: 220  # Minimum red value of a candidate pixel, 0 to 255.
    warmth: 100  # Minimum red minus blue of a candidate pixel, 0 to 255.
  discretize:  # Binning of the features for the rough-set decision table.
    bins: 2  # Maximum number of bins per feature, 2 to 64. The paper uses 2.
    cuts: {}  # Fixed bin edges by feature name, such as {circularity: [0.5]}. Other edges are learned.
  tune:  # Feature selection, and the search for the SVM's C and gamma.
    optimizer: iafsa  # iafsa, afsa, pso, ga, foa, gso, grid or random.
    budget: 30  # Maximum number of evaluations.
    folds: 5  # Cross-validation folds per evaluation, 2 to 100.
    genetic:  # Genetic algorithm for the reduct: a minimal feature subset that separates classes as all do.
      population: 50  # Feature subsets per generation, 2 to 2000.
      generations: 100  # Number of generations.
      crossover: [0.85, 0.6]  # Probability per pair: [at or below the mean fitness, at the best fitness].
      mutation: [0.1, 0.01]  # Probability per bit: [at or below the mean fitness, at the best fitness].
      prune_distance: 1.8  # Of two subsets within this Euclidean distance, the less fit is reinitialized.
    reduce: [paper]  # Methods (paper, full) whose SVM uses only the reduct. The others use all features.
    discretised: false  # true trains the SVM on bin indices, as the paper does; false on feature values.
    max_windows: 3000  # Above this many training windows, the longest clips are subsampled. At least 100.
    threshold:  # Set at most one target, measured on windows. With none, the threshold is 0.5.
      recall: null  # Target fraction of positives that are detected, in (0, 1].
      false_alarm_rate: null  # Target fraction of negatives that are predicted positive, in [0, 1).
  compare:  # Comparison of SVMs on all six features, a fixed subset, a greedy reduct and the GA's subset.
    fixed: [circularity, corners, area_change]  # The fixed subset, from the features of the method paper.
    beta: 0.7  # Weight, 0 to 1, of the rough-set dependency against the subset size in the GA's fitness.
    genetic:  # As `tune.genetic`.
      population: 50  # Feature subsets per generation, 2 to 2000.
      generations: 100  # Number of generations.
      crossover: [0.85, 0.6]  # Probability per pair: [at or below the mean fitness, at the best fitness].
      mutation: [0.1, 0.01]  # Probability per bit: [at or below the mean fitness, at the best fitness].
      prune_distance: 1.8  # Of two subsets within this Euclidean distance, the less fit is reinitialized.
    budget: 9  # Maximum number of evaluations in each SVM's grid search.
    folds: 3  # Cross-validation folds per evaluation, 2 to 100.

masks:  # Flame segmentation, by a kernel extreme learning machine (ELM).
  methods: [paper, full]  # Any of: paper (clusters each image; needs no training), full (pixel classifier).
  features:
    pixels: 130000  # Larger images are downscaled to this many pixels for segmentation. At least 1024.
    samples: 200  # full: training pixels sampled per image, 10 to 10000.
    variants: 1  # full: rounds of augmentation per training image, 0 to 20.
    flame_value: null  # The flame class: a name, a mask value, a range (1-3) or a color ('#ff0000').
  tune:  # The keys after `paper` apply to the method full.
    paper:  # K-means on an image's colors, then a kernel ELM fitted to that image.
      similarity: 0.9  # Minimum color similarity within a granule, in (0.5, 1). The granule count sets K.
      min_clusters: 4  # Lower bound of K, 2 to 32.
      max_clusters: 8  # Upper bound of K, 2 to 32.
      # Which cluster to split while initializing, by the between-within proportion (BWP) index: largest_bwp
      # (the cluster with the highest index) or best_result (the split that gives the highest index).
      split: largest_bwp
      min_heat: 50  # Minimum flame-color score of a flame cluster, in (0, 255]. Bright orange scores 200.
      samples: 200  # Training samples of the kernel ELM, 4 to 2000.
      sigma: 8  # RBF kernel width, in CIELAB units.
      c: 10  # Inverse regularization strength of the kernel ELM, above 0.
    directions: 16  # Dimension of the learned linear projection of the pixel features, 1 to 64.
    landmarks: 96  # Number of learned kernel centers, 2 to 2000.
    steps: 6000  # Maximum number of gradient steps that fit the projection and the centers.
    noise: 0.3  # Standard deviation of the noise added to standardized features in training, 0 to 2.
    c: 1000000.0  # Inverse regularization strength of the kernel ELM, relative to the mean error.
    lookalikes: 0.25  # Sample weight of synthetic hard negatives (flame-colored, without flame), 0 to 10.
    threshold: 0.39  # Minimum probability at which a pixel is predicted as flame, in (0, 1).
  compare:  # Region measurements, and the comparison of segmenters.
    panorama: auto  # Projection for bearings: none, ring, strip, or auto (detects a ring's black border).
    images: 40  # Maximum number of test images in the comparison.

bottles:  # Classification of bottles by color, by an RBF SVM.
  methods: [paper, full]  # Any of: paper (PCA of hue and saturation planes), full (tint of the body).
  positive: null  # Name of the class whose probability is the score; null uses the predicted class.
  features:
    median: 3  # paper: kernel size of the denoising median filter, in pixels: 1 (off), 3, 5 or 7.
    plane_side: 10  # paper: side length of the resized hue and saturation planes, 2 to 48 pixels.
  tune:  # PCA, and the search for the SVM's C and gamma.
    optimizer: pso  # iafsa, afsa, pso, ga, foa, gso, grid or random.
    budget: 100  # Maximum number of evaluations.
    folds: 5  # Cross-validation folds per evaluation, 2 to 100.
    variance: 0.85  # paper: fraction of the variance that PCA keeps, in (0, 1].
    pso:  # Used if `optimizer` is pso. `cognitive` + `social` must be above 4.
      particles: 10  # Swarm size, 1 to 1000.
      cognitive: 2.05  # Acceleration coefficient toward a particle's best position (c1), 0 to 10.
      social: 2.05  # Acceleration coefficient toward the swarm's best position (c2), 0 to 10.
      first_inertia: 1.0  # Inertia weight at the start of the search, 0 to 2.
      last_inertia: 0.6  # Inertia weight at the end of the search, 0 to 2.
  compare:  # Comparison of the tuned SVM with an untuned one.
    untuned_c: 1.0  # C of the untuned SVM, above 0. Its gamma is scikit-learn's default.

shapes:  # Classification of objects by shape, by a probabilistic neural network (PNN) or an SVM.
  methods: [paper, full]  # Any of: paper (Hu and affine moments), full (also Zernike, contour and HOG).
  positive: null  # Name of the class whose probability is the score; null uses the predicted class.
  features:
    side: 96  # Side length to which images are resized for edges and HOG, 32 to 512 pixels.
    canny: 300  # Upper threshold of the Canny edge detector, 1 to 1000. The lower one is half of it.
    median: 3  # Kernel size of the median filter on the edge map, in pixels: 1 (off), 3, 5 or 7.
    zernike_degree: 16  # full: maximum degree of the Zernike moments, 2 to 24.
    gradient_cells: 6  # full: cells per side of the histogram of oriented gradients (HOG), 1 to 16.
  tune:  # PCA, component selection, and the search for the SVM's C and gamma.
    optimizer: pso  # iafsa, afsa, pso, ga, foa, gso, grid or random.
    budget: 20  # Maximum number of evaluations.
    folds: 5  # Cross-validation folds per evaluation, 2 to 100.
    variance: 0.99  # Fraction of the variance that PCA keeps, in (0, 1].
    ga:  # Chaotic genetic algorithm that selects principal components.
      population: 30  # Component subsets per generation, 2 to 2000.
      generations: 50  # Number of generations after the initial one.
      crossover: [0.85, 0.6]  # Probability per pair: [at or below the mean fitness, at the best fitness].
      mutation: [0.1, 0.05]  # Probability per bit: [at or below the mean fitness, at the best fitness].
      tent_peak: 0.7  # Peak position of the tent map that generates the initial population, in (0.5, 1).
      overlap: true  # true: the fittest parents and children survive. false, as in the paper: the children.
    classifier: auto  # pnn, svm (up to 100 classes), or auto: the more accurate in cross-validation.
    upright: false  # full: true allows orientation-dependent HOG for silhouettes, such as arrows or digits.
  compare:  # Comparison of the paper's seven feature sets under both classifiers.
    variance: 0.99  # Fraction of the variance that PCA keeps, in (0, 1].
    ga:  # As `tune.ga`, for both the plain and the chaotic genetic algorithm.
      population: 30  # Feature subsets per generation, 2 to 2000.
      generations: 50  # Number of generations after the initial one.
      crossover: [0.85, 0.6]  # Probability per pair: [at or below the mean fitness, at the best fitness].
      mutation: [0.1, 0.05]  # Probability per bit: [at or below the mean fitness, at the best fitness].
      tent_peak: 0.7  # Peak position of the tent map that generates the initial population, in (0.5, 1).
      overlap: true  # true: the fittest parents and children survive. false, as in the paper: the children.
    svm_c: 32.0  # C of the SVM for every feature set, above 0.

boxes:  # Object detection: a class and a box for each object.
  methods: []  # Any of: yolo, fast_rcnn. Both need the `deep` extra to train. Empty skips the pipeline.
  positive: null  # Name of the class whose probability is the score; null uses fire, or else the best class.
  features:
    image_size: 416  # Side length of the network's square input, a multiple of 32 from 64 to 1280 pixels.
  tune:  # Training, by AdamW with a cosine schedule.
    base: null  # Path of a boxes model to fine-tune. null starts from the ImageNet backbone.
    epochs: 15  # Passes over the training images.
    min_steps: 200  # Minimum number of gradient steps, which extends the training on a small dataset.
    batch_size: 16  # Images per step, 2 to 1024.
    learning_rate: 0.002  # Peak learning rate of the heads, in (0, 0.1]. The backbone's is 0.3 times that.
    image_threshold: 0.5  # Minimum probability at which an image is labelled with a class, in (0, 1).
    box_threshold: 0.25  # Minimum score of a reported detection, in (0, 1).
