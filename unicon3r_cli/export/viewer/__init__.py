"""Play a result in the browser, on viser."""
