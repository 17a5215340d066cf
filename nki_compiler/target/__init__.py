"""The hardware as data: dtypes, devices, operators, the forms of instructions and their costs."""
