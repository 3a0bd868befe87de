"""`ClipLoader`.

An epoch is a chain of iterators: `order` cuts it into tasks, `batches` makes each one (in the
calling thread, in `threads` or in `processes`), and `devices` moves and finishes them.
"""
