"""One call: flatten its input, draw, compile, run the schedule, and put the results in place."""
