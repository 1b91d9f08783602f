"""One module for each command. Each joins the work to its outputs."""
