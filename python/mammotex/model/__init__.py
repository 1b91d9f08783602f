"""Trained models: prediction, serialization, migrations and explanations."""
