from .problem import Problem

ONE_IN: int

def subsample_of(problem: Problem) -> Problem: ...
