"""From the files that a user names to one validated, merged annotation set."""
