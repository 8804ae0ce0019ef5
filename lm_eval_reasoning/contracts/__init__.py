"""What tasks and models exchange. Neither imports the other, so both import this."""
