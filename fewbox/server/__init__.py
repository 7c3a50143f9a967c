"""The local page on which boxes are accepted, corrected or drawn. It never imports torch."""
