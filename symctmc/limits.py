"""The limits on the size of an input. The manual's page on limits gives the reasons."""

# Expressions
MAX_TEXT_LENGTH = 50_000
MAX_NESTING_DEPTH = 50
MAX_EXPONENT = 1_000
MAX_NUMBER_DIGITS = 20_000

# Models
MAX_STATES = 2_000_000
MAX_DENSE_STATES = 10_000
MAX_GENERIC_STATES = 200
MAX_SUCCESSORS = 4_000_000  # of one state
MAX_EXPLORED_TRANSITIONS = 50_000_000

# PRISM and JANI. Depth and nodes are those of one expression, with its formulas expanded.
MAX_PRISM_DEPTH = 150
MAX_PRISM_NODES = 200_000
MAX_PRISM_TRANSITIONS = 5 * 10**7

# Statistics
MAX_MOMENT_ORDER = 100
MAX_MONOMIALS = 5_000
MAX_MOMENT_BLOCKS = 20_000
MAX_PATHS = 10_000
MAX_PAIRED_STATES = 30

# Exact arithmetic. A unit of work is about a nanosecond of one core.
MAX_SYMBOLS = 500
MAX_TERMS = 5_000_000
MAX_RATE_TERMS = 100_000
MAX_SYMBOLIC_WORK = 10**10
MAX_NUMERIC_WORK = 6 * 10**10

# Checks of identities and inequalities. Seconds are CPU time of the calling thread, for one call.
MAX_PROOF_SECONDS = 6
MAX_COUNTEREXAMPLE_SECONDS = 2
MAX_SIMPLIFICATION_SECONDS = 2
MAX_SUM_TERMS = 10_000
MAX_SEARCH_SECONDS = 4
MAX_SOLVER_SECONDS = 3  # Z3 measures wall time
MAX_ASSUMPTIONS = 200
MAX_SIZES = 1_000

# Claims about an arbitrary chain. A unit of work is a product of two terms, which takes about a microsecond.
MAX_NAMED_STATES = 8
MAX_EXPANSION_WORK = 4 * 10**6
MAX_FORMULA_TERMS = 20_000

# Comparisons of estimators
MAX_COMPARED_STATES = 1_000
MAX_COMPARED_RATE = 10**40  # and its reciprocal is the minimum
MAX_MPMATH_UPDATES = 3 * 10**6

# Certified digits
MAX_DIGITS = 100_000
MAX_GUARD_BITS = 100_000

# Floats
MAX_FLOAT_WORK = 2 * 10**12
MAX_FLOAT_ENTRIES = 5 * 10**8

# Parameter sweeps
MAX_SWEEP_POINTS = 10**7
MAX_SWEEP_VALUES = 2 * 10**8

# Simulation
MAX_JUMPS = 10**12
MAX_EVENT_ROWS = 2 * 10**8
MAX_STATISTIC_CELLS = 5 * 10**8

MAX_REPLICATIONS = 10**7

# Fits by numerical optimization
MAX_PANEL_STATES = 40
MAX_PARAMETERS = 600
MAX_COVARIATE_LEVELS = 100
MAX_DESIGN_CELLS = 10**8

# Signals
MAX_SAMPLES = 2 * 10**8
MAX_HIDDEN_STATES = 30
MAX_FITTED_STATES = 12
MAX_JUMPS_PER_WINDOW = 500
MAX_WINDOW_LENGTHS = 20_000
MAX_NOISE_WIDTHS = 10**7
MAX_TABLE_CELLS = 6 * 10**7

# Students' answers. Degree, terms and digits are those of one entry, multiplied out.
MAX_ANSWER_LENGTH = 4_000
MAX_ANSWER_DEPTH = 12
MAX_ANSWER_DEGREE = 250
MAX_ANSWER_TERMS = 50_000
MAX_ANSWER_DIGITS = 300

# Files
MAX_FILE_BYTES = 2 * 10**9
