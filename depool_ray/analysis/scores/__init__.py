"""How well models did: their answers, mean scores and intervals, and the best of them."""
