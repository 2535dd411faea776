"""Messages on standard error."""

import click


def printable(text: str) -> str:
    """Control characters in a user's names are shown, not obeyed."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def say(text: str) -> None:
    click.echo(printable(text), err=True)
