"""Tables, statistics, figures and the HTML page, made from a run's stored rows."""
