"""Run-time support that the backends share: instruction execution, registers, core synchronization and loop checks."""
