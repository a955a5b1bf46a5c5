"""Gathers from the example skims that `make demo` has converted."""

import sys

import arrowmatrix as amx

skims = amx.FeatherMatrix(sys.argv[1])

print("\nBy position:")
print(skims.get_rc("SOV_TIME__AM", [0, 3, 24], [12, 12, 0]))

print("\nBy zone number and period:")
timed = skims.stack_periods(["EA", "AM", "MD", "PM", "EV"])
print(timed.get_rc(["DIST", "SOV_TIME"], [101, 104, 125], 113, ["AM", "MD", "PM"], by="zone"))
