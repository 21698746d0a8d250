"""Runs commands in this process, which saves the seconds that importing their libraries takes."""

from typer.testing import CliRunner

from voxscreen.cli import app


def command_line(settings):
    """Return a function that runs `voxscreen` on this installation, expects `code`, and returns the output."""
    environment = {f"VOXSCREEN_{name.upper()}": str(value) for name, value in settings.items()}

    def run(*arguments, code=0, **variables):
        done = CliRunner().invoke(app, [*map(str, arguments)], env=environment | variables, catch_exceptions=False)
        assert done.exit_code == code, done.output
        return done.output

    return run
