"""DICOM: tags, pixel data, LUTs, and triage by the header."""
