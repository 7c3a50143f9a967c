"""Backbones, necks and the layers that both projects share."""
