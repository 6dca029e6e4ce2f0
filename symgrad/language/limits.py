"""What a model may hold. Each limit is far above real use, and keeps a refusal quick."""

CHARACTERS = 200_000
NESTING = 60  # expressions, blocks and calls of the model's functions, one inside another
CHAIN = 1_000  # terms of one unbracketed sum or product
UNROLLED = 16  # a literal loop of more turns stays a loop, if it can
STEPS = 5_000  # named steps, after loops are unrolled
OPERATIONS = 15_000  # operators, calls, subscripts and turns of loops, after unrolling
TOKENS = 150_000  # names, numbers and list entries read, after unrolling
ENTRIES = 10**8  # of an array whose sizes are all literal
AXES = 16
FORMULAS = 600  # different formulas of sizes, such as the m - 1 and m - 5 of x[1:] and x[4]
FORMULA_PARTS = 80  # symbols, numbers and operations in one of them
EINSUM_OPERANDS = 12
