"""The description of the hardware: dtypes, devices, operators, instruction forms and costs."""
