"""The explanation of each flag in the batch report."""

EXPLANATIONS = {
    "muscle-unclear": "The pectoral muscle's boundary is uncertain. Muscle that is segmented as "
    "breast raises percent density: check the pink area.",
    "muscle-large": "The muscle mask covers an unusually large fraction of the body. Check that it "
    "does not include dense tissue.",
    "breast-cut-off": "The breast extends beyond the image, so its areas are underestimated, and "
    "its percent density describes only the visible part.",
    "no-muscle": "This oblique view shows no muscle, so it may show only the front of the breast.",
    "turned": "The image was sideways or upside down, and was rotated before it was measured.",
    "enlarged": "The recipe's pixel size is smaller than the image's, so the image was upsampled "
    "and lacks the finest texture.",
    "pixel-size-implausible": "At the specified pixel size, the breast would be implausibly large "
    "or small, so no areas are reported. The row's reason has the details.",
    "same-pixels": "Another image has identical pixels, and a different or unknown patient.",
    "sides-disagree": "Exam flag: the left and right breasts have different predicted classes.",
    "doubtful-view": "Exam flag: one of its images has an unreliable mask.",
    "view-lost": "Exam flag: one of its images failed, or is unclassified.",
    "shared-id": "Exam flag: too many images have its ids to belong to one patient, so none of "
    "them was pooled with another.",
}
PLUGIN_FLAG_EXPLANATION = "A plugin set this flag. See the plugin's documentation."


def explain_flag(flag: str) -> str:
    return EXPLANATIONS.get(flag, PLUGIN_FLAG_EXPLANATION)
