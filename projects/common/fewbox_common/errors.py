class UserError(Exception):
    """An error that the user can fix. The message names the file, the position and the cause."""
