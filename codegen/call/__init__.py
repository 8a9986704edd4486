"""From a user's call to the C that carries it out.

    one_call, like_numpy, kernel   the public functions, which turn their arguments into views
    route                          `copy`: the checks, the choice of a route, the prepared calls
    in_numpy, stock, specialised   the three routes

The other files serve those: the kinds of array, new results, threads and tuning.
"""
