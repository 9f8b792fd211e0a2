"""The public functions on α: `solve`, `certify`, `weights`, `bias`, `margin` and `slack`."""
