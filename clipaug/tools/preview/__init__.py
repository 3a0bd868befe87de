"""Seeing what a pipeline does to a clip.

`running` makes small pictures of a draw, `overlays` and `fields` paint targets, `panels` labels
them, `page` lays them out, and `result` shows and saves that.
"""
