"""Lower: turn a request into loops over bytes. Later stages know no axes or permutations."""
