"""Tables and figures, as pure functions of results."""
