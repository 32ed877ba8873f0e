"""Each pass in this package rewrites an expression into one that compiles better."""
