"""Studies on labelled images: cohorts, splits, cross-validation, validation and scoring."""
