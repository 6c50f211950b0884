"""The book's chapters, and the dissertation's tables and figures."""

# Each notebook, and the study that it rests on.
CHAPTERS: dict[str, str | None] = {
    "00_primer": "primer",
    "01_capacity": "capacity",
    "02_svd": "svd",
    "03_attention": "attention",
    "04_precision": "precision",
    "05_shallow": "shallow",
    "06_beyond": "beyond",
    "07_your_data": None,
}

PUBLISHED_ITEMS = {
    "table_1_1": "Sizes of the test problems",
    "table_1_2": "Cross-fits with RMSprop in three size classes",
    "table_1_3": "Class B with four optimisers",
    "figure_2_1": "The tanh activation",
    "figure_2_2": "Its deviation from a straight line",
    "table_2_1": "Sizes of the shallow problems",
    "table_2_2": "Random starts against SVD starts",
    "figure_3_1": "Training and test error over the determination ratio",
    "figure_3_2": "Heads and encoders on MNIST",
    "figure_3_3": "Heads and encoders on CIFAR-100",
    "figure_3_4": "Heads and encoders on CUB-200-2011",
    "figure_3_5": "Heads and encoders on Places365",
    "figure_3_6": "Heads and encoders on ImageNet",
    "table_4_1": "The four-million-parameter networks",
    "figure_4_1": "Convergence with moderate nonlinearity",
    "figure_4_2": "Convergence with strong nonlinearity",
    "figure_5_1": "The sequential layout",
    "figure_5_2": "The parallel layout",
    "figure_5_3": "Loss over depth with one filter",
    "figure_5_4": "Loss over the number of filters",
    "figure_5_5": "Loss over depth per width",
    "table_5_1": "Determination ratios over the number of filters",
    "table_5_2": "Mean losses per interval of the determination ratio",
}
