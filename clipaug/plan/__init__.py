"""Pure data: ops, plans, the random source, and fusing ops into stages. No pixels."""
