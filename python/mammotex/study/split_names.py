"""The values of `--split`. The command line imports this module, so it imports nothing."""

BY_PATIENT, BY_IMAGE = "woman", "image"
LEAVE_PATIENT_OUT, LEAVE_IMAGE_OUT = "leave-one-woman-out", "leave-one-image-out"
SPLITS = (BY_PATIENT, BY_IMAGE, LEAVE_PATIENT_OUT, LEAVE_IMAGE_OUT)
