"""What the page's scripts can ask of the server."""
