"""The numerical choices, which trade time for accuracy and change nothing that is assumed.

The tests hold the errors that they allow to the bounds in the manual's table of approximations.
"""

# Compression

MERGE_ABOVE, MERGE_STEP = 30_000, 1e-3
"""Past so many single rows, those whose ages agree to this share are one weighted unit."""
RESOLUTION = 0.04
"""A class of units spans this share of their likelihoods' width, for an error near its square."""
MOST_CLASSES, MOST_POINTS = 3000, 3000
EXACT_NEW_UNITS = 4096
"""So many new units each keep a class of their own, so that none has a say in another's."""
SPACING = 0.45
"""Of a grid, as a share of a likelihood's width. Sums over so fine a grid are all but exact."""
FLOOR = -300.0
"""The least log probability kept. Products of two stay clear of slow subnormal numbers."""
SUPPORT = {"log": (12, 4), "logit": (10, 10), "identity": (10, 10)}
"""How many spreads a grid reaches below and above the level. A mean feels a rate's upper tail."""

# The one-component fit

PILOT_ROWS = 20_000
"""A share of the data of about this size gets near the answer, almost free."""
MOST_STEPS = 80
MODE_TOLERANCE, MAXIMUM_TOLERANCE = 0.01, 1e-7
"""The gain in log posterior at which Newton's method stops, and the same for maximum likelihood."""
AMPLITUDE_TOLERANCE = 0.04
"""The relative change at which a standard deviation has settled."""
LONGEST_STEP = 0.7
"""In a log shape or in the spread, as a grid of θ suits only values near those it was made for."""
FLAT = 1e3
"""A prior standard deviation that stands for none."""
UNBOUNDED = 8.0
"""The likelihood does not bound a log shape or standardised coefficient of a larger error."""

# Units' own curves

FEW_UNITS, CURVE_FAILURES, CURVE_ITEMS = 300, 5, 50
"""A unit gets a curve with so many failures or, among few units, with so many items."""
CURVE_PARAMETERS = 12_000
"""The units' Brownian motions share so many knots; with many units, a slope is all that shows."""
NEGLIGIBLE_CURVE = 0.1
"""Among many units, a curve is dropped if failures × its prior variance is below this."""

# Draws

SCENARIOS, PLACES = 256, 16
"""Draws of the prior, and the values of the shape at which θ is tabulated for them."""
DRAW_WORK, FEWEST_DRAWS = 1_000_000, 16
"""Each draw of the other shared parameters costs a pass over the records, within this budget."""
WILD_DRAW = 2.0
"""A draw that costs an outlying row more than this in log-likelihood is shrunk."""
NODES = 7
"""Chebyshev nodes along the shape's line."""
LINE_ERRORS, LINE_BIAS, LONGEST_LINE = 4.5, 0.5, 1.6
"""The line reaches so many standard errors in log shape. Where units seldom fail twice, a gamma
prior can mislead by a further bias. Beyond the longest, the polynomial cannot follow."""
CHAINS, KEPT_SHARE = 40, 0.3
"""The sampler's chains for each kind, and the effective share that each rise in heat keeps."""
