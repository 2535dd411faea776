"""Turn YAML into a validated Config, with the file and line in every error."""
