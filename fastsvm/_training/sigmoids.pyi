from .._arrays import Array

def fit_sigmoids(
    scores: Array, signs: Array, weights: Array, ends: Array, is_held_out: Array
) -> Array: ...
