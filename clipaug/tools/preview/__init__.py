"""Seeing what a pipeline does to a clip.

`draws` is the entry, and `painter` decides which draws to run. `running` makes small pictures of
one, `panels` paints its targets and labels it, `page` lays panels out, and `result` shows
and saves that.
"""
