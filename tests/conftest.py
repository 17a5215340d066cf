"""Every module that a test lowers in this process must satisfy the checker of `trn` modules."""

import pytest

from nki_compiler.passes.lower.split_streams import SplitStreamsPass
from nki_compiler.passes.verify_trn import check_trn
from nki_compiler.pipeline import Pipeline


@pytest.fixture(autouse=True)
def _check_what_is_compiled(monkeypatch):
    run = Pipeline.run

    def run_and_check(pipeline, module, first, last="final"):
        succeeded = run(pipeline, module, first, last)
        if succeeded and SplitStreamsPass.name in pipeline.times and not pipeline.plugins:
            assert check_trn(module) == []
        return succeeded

    monkeypatch.setattr(Pipeline, "run", run_and_check)
    for name in ("NEURON_PLATFORM_TARGET_OVERRIDE", "NEURON_LOGICAL_NC_CONFIG", "NKI_SIMULATOR", "NKI_PRECISE_FP"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True, scope="session")
def _keep_out_of_the_users_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
