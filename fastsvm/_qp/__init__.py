"""Solvers of one problem, which know vectors and bounds but neither labels nor storage.

    maximise    tᵀβ − ε‖β‖₁ − ½ βᵀKβ
    subject to  low ≤ β ≤ high, and the sum of β over each group of variables stays as it starts.

The *residual* is r = t − Kβ. A variable's *rise* is the objective's slope as it increases and its
*fall* the slope as it decreases, each defined where its bounds allow that move. β is optimal when
no rise in a group exceeds a fall, and the *violation* is the largest such excess. The group's
*bias* then lies between them.
"""
