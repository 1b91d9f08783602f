"""The built-in preprocessors: cropping, orientation, artifact and text removal, and triage."""
