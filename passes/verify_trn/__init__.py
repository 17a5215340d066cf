"""The verifier of finished `trn` modules. It shares no analysis with the passes whose output it checks."""

from nki_compiler.passes.verify_trn.verify_trn import VerifyTrnPass, check_trn, implied_waits, report_unloadable

__all__ = ["VerifyTrnPass", "check_trn", "implied_waits", "report_unloadable"]
