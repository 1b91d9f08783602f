"""Training the two shipped networks. `python -m tools.networks DATA` rebuilds both."""
