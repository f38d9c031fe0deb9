"""The jobs behind the commands: the only place where the parts are wired together."""
