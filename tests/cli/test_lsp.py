"""`nkic lsp`, driven by a real client over stdio."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.lsp.client import LanguageClient

KERNEL = """
from helper import bump

@nki.jit
def outer(x):
    print("this must not reach the protocol's stream")
    return bump(x)
"""
CASE = '[[case]]\nkernel = "{}"\nargs = {{ x = "{}[1,1]" }}\n'
WHOLE_FILE = types.Range(types.Position(0, 0), types.Position(99, 0))


def uri(name):
    return Path(name).absolute().as_uri()


class Editor(LanguageClient):
    def __init__(self):
        super().__init__("test", "1")
        self.diagnostics, self.refreshes = {}, asyncio.Queue()

        @self.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def on_diagnostics(params):
            self.diagnostics[params.uri] = list(params.diagnostics)

        @self.feature(types.WORKSPACE_INLAY_HINT_REFRESH)
        def on_refresh(params):
            self.refreshes.put_nowait(None)

    def open(self, name):
        item = types.TextDocumentItem(uri(name), "python", 1, Path(name).read_text(encoding="utf-8"))
        self.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def change(self, name, text):
        changes = [types.TextDocumentContentChangeWholeDocument(text)]
        document = types.VersionedTextDocumentIdentifier(version=2, uri=uri(name))
        self.text_document_did_change(types.DidChangeTextDocumentParams(document, changes))

    def save(self, name, text):
        self.change(name, text)
        Path(name).write_text(text, encoding="utf-8")
        self.text_document_did_save(types.DidSaveTextDocumentParams(types.TextDocumentIdentifier(uri(name))))

    async def checked(self):
        """Wait for a check to end, and return the documents that have diagnostics."""
        await self.refreshes.get()
        return {name: found for name, found in self.diagnostics.items() if found}

    async def hints(self, name):
        params = types.InlayHintParams(types.TextDocumentIdentifier(uri(name)), WHOLE_FILE)
        return {each.position.line + 1: each for each in await self.text_document_inlay_hint_async(params)}


@asynccontextmanager
async def editing():
    async with asyncio.timeout(120):
        editor = Editor()
        await editor.start_io(sys.executable, "-m", "nki_compiler.cli", "lsp")
        hints = types.InlayHintWorkspaceClientCapabilities(refresh_support=True)
        capabilities = types.ClientCapabilities(workspace=types.WorkspaceClientCapabilities(inlay_hint=hints))
        await editor.initialize_async(types.InitializeParams(capabilities, root_uri=uri(".")))
        editor.initialized(types.InitializedParams())
        try:
            yield editor
        finally:
            await editor.shutdown_async(None)
            editor.exit(None)
            await editor.stop()


def test_diagnostics_and_hints_follow_the_saves(nkic):
    helper = nkic.bump.replace("    nisa.scalar_store(", "    '😀'; nisa.scalar_store(")
    nkic.write("my kernels/helper.py", helper)
    nkic.write("my kernels/k.py", nkic.imports, KERNEL)
    nkic.write("tests/nkic.toml", CASE.format("../my kernels/k.py:outer", "i32"))
    line = helper.split("\n")[7]

    async def session():
        async with editing() as editor:
            editor.open("my kernels/helper.py")
            found = await editor.checked()
            (error,), (at_call,) = found[uri("my kernels/helper.py")], found[uri("my kernels/k.py")]
            assert error.severity == types.DiagnosticSeverity.Error and error.code == at_call.code
            assert error.range.start == types.Position(7, line.index("nisa.scalar_load") + 1)  # UTF-16 units
            assert "\nnote: " in error.message and "\nhelp: " in error.message
            assert error.related_information[0].location.range == at_call.range and at_call.range.start.line == 8

            editor.save("my kernels/helper.py", helper.replace("2**40", "1"))
            assert await editor.checked() == {}
            inner, outer = await editor.hints("my kernels/helper.py"), await editor.hints("my kernels/k.py")
            assert {7, 10} <= inner.keys() and inner[7].position.character == len("    tile = nl.load(x)")
            assert "outer(x=i32[1,1]) for trn2" in inner[7].tooltip
            percents = [int(each.label.partition("%")[0]) for each in (outer[9], *inner.values())]
            assert percents[0] == pytest.approx(sum(percents[1:]), abs=len(percents))
            editor.change("my kernels/helper.py", "\n" + helper)
            assert await editor.hints("my kernels/helper.py") == {}

            editor.open("tests/nkic.toml")
            await editor.checked()
            editor.save("tests/nkic.toml", "\nlnc = 3")
            ((name, (error,)),) = (await editor.checked()).items()
            assert (name, error.code, error.range.start.line) == (uri("tests/nkic.toml"), "bad-config", 1)

    asyncio.run(session())


def test_only_cases_run_and_a_save_cancels_them(nkic):
    hangs = (
        "import os, time\nopen('pid.tmp', 'w').write(str(os.getpid()))\nos.rename('pid.tmp', 'pid')\ntime.sleep(600)"
    )
    nkic.write("k.py", nkic.bump, hangs)
    for name in ("script.py", "other.py"):
        nkic.write(name, nkic.bump, "open('ran', 'w')")
    nkic.write("nkic.toml", CASE.format("k.py:bump", "i32"), CASE.format("other.py:bump", "i32"))

    async def session():
        async with editing() as editor:
            editor.open("script.py")
            assert await editor.checked() == {}
            editor.open("k.py")
            while not os.path.exists("pid"):
                await asyncio.sleep(0.05)
            editor.save("k.py", nkic.bump)
            assert (await editor.checked()).keys() == {uri("k.py")}
            while is_running(Path("pid").read_text()):
                await asyncio.sleep(0.05)

    asyncio.run(session())
    assert not os.path.exists("ran")


def is_running(pid):
    try:
        return " Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False
