"""`--allow`, and the key `allow` of nkic.toml."""

HALVE = """
@nki.jit
def halve(x):
    nl.store(x, nl.divide(nl.load(x), 2.0))

def halved(x):
    x /= 2
"""
SMALL, WIDE = "-a x=f32[4,8]", "-a x=f32[2,60000]"


def test_every_command_takes_allow(nkic):
    nkic.write("k.py", nkic.imports, HALVE)
    assert "error[no-division]" in nkic(f"run k.py {SMALL}", 1).stderr
    for command in ("check -j1", "compile", "run --sanitize --expect halved", "profile"):
        assert "warning[no-division]" in nkic(f"{command} k.py {SMALL} --allow no-division").output
    assert "warning[no-division]" in nkic("sweep -j1 k.py -a x=f32[4,N] -p N=8 --allow no-division").output


def test_a_listing_and_a_profile_say_why_there_is_none(nkic):
    nkic.write("k.py", nkic.imports, HALVE)
    options = f"k.py {WIDE} --allow no-division,tile-too-large --allow sbuf-overflow"
    assert "the results match" in nkic(f"run {options} --expect halved").stderr
    nkic(f"check -j1 {options}")
    for command in ("compile", "profile", "run --sanitize"):
        said = nkic(f"{command} {options}", 1).stderr
        assert "error[not-lowered]" in said and "breaks the rule `tile-too-large`" in said


def test_the_config_and_the_environment_add_their_codes(nkic, monkeypatch):
    nkic.write("k.py", nkic.imports, HALVE)
    nkic.write("nkic.toml", 'allow = ["no-division"]\n[[case]]\nkernel = "k.py"\nargs = { x = "f32[200,8]" }\n')
    assert "error[too-many-partitions]" in nkic("check -j1", 1).output
    monkeypatch.setenv("NKIC_ALLOW", "too-many-partitions")
    assert "warning[no-division]" in nkic("check -j1").output


def test_a_wrong_code_is_a_usage_error(nkic):
    nkic.write("k.py", nkic.imports, HALVE)
    assert "did you mean `no-division`" in nkic(f"run k.py {SMALL} --allow nodivision", 2).stderr
    nkic.write("nkic.toml", '\nallow = ["operand-shape"]\n')
    said = nkic(f"run k.py {SMALL}", 2).stderr
    assert "cannot allow `operand-shape`" in said and "nkic.toml:2" in said
