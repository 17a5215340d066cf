"""The language server. It runs none of the user's code itself: each check is a worker process that it can kill."""

from __future__ import annotations

import asyncio
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from nki_compiler.cli.editor.findings import Findings, Reply
from nki_compiler.cli.editor.presentation import Presenter


class KernelServer(LanguageServer):
    def __init__(self) -> None:
        super().__init__("nkic", version("nki-compiler"))
        self.edited: set[str] = set()
        """The documents with unsaved changes, whose lines may have moved since they were timed."""
        self._checks: dict[Path, asyncio.Task[None]] = {}
        self._findings: Reply = {}
        self._published: set[str] = set()

    def check(self, uri: str, *, is_saved: bool) -> None:
        """Start checking a document. A save also restarts every running check, which may have read the old text."""
        if not uri.startswith("file:") or not (path := to_fs_path(uri)):
            return
        self.edited.discard(uri)
        running = [file for file, task in self._checks.items() if is_saved and not task.done()]
        for file in {Path(path), *running}:
            if file in self._checks:
                self._checks[file].cancel()
            self._checks[file] = asyncio.create_task(self._run_check(file))

    def findings(self) -> Iterator[tuple[Path, Findings]]:
        for by_file in self._findings.values():
            yield from ((file, findings) for file, findings in by_file.items() if findings is not None)

    async def _run_check(self, file: Path) -> None:
        try:
            reply = await _reply_of_worker(file, self._workspace_of(file))
        except OSError as error:
            self.window_show_message(types.ShowMessageParams(types.MessageType.Error, f"cannot check {file}: {error}"))
            return
        for config, by_file in reply.items():
            earlier = self._findings.get(config, {})
            self._findings[config] = {each: findings or earlier.get(each) for each, findings in by_file.items()}
        self._findings = {config: by_file for config, by_file in self._findings.items() if os.path.exists(config)}
        self._publish(file)

    def _workspace_of(self, file: Path) -> Path | None:
        roots = [*(to_fs_path(each.uri) for each in self.workspace.folders.values()), self.workspace.root_path]
        return next((Path(root) for root in roots if root and file.is_relative_to(root)), None)

    def _publish(self, checked: Path) -> None:
        """Send the diagnostics of every document that has some or had some, and ask the editor to fetch the hints."""
        presenter = Presenter(self.workspace)
        by_uri: dict[str, list[types.Diagnostic]] = {
            uri: [] for uri in {*self._published, presenter.uri_of(str(checked))}
        }
        for file, findings in self.findings():
            for diagnostic in findings.diagnostics:
                for uri, each in presenter.diagnostics(diagnostic, file):
                    if each not in by_uri.setdefault(uri, []):
                        by_uri[uri].append(each)
        for uri, diagnostics in by_uri.items():
            self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics))
        self._published = {uri for uri, diagnostics in by_uri.items() if diagnostics}
        workspace = self.client_capabilities.workspace
        if workspace and workspace.inlay_hint and workspace.inlay_hint.refresh_support:
            self.workspace_inlay_hint_refresh(None)

    async def settle(self) -> None:
        """Wait until no check is running."""
        while running := [task for task in self._checks.values() if not task.done()]:
            await asyncio.wait(running)


async def _reply_of_worker(file: Path, workspace: Path | None) -> Reply:
    """Run a worker. Cancelling kills it, and the processes of its cases then end themselves."""
    command = [sys.executable, "-P", "-m", f"{__package__}.worker", str(os.getpid()), str(file), str(workspace or "")]
    process = await asyncio.create_subprocess_exec(
        *command, cwd=workspace or file.parent, stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE
    )
    try:
        data, _ = await process.communicate()
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if process.returncode:
        raise ChildProcessError(f"the worker exited with status {process.returncode}; see the server's log")
    reply: Reply = pickle.loads(data)
    return reply


def serve() -> None:
    """Serve on stdin and stdout until the editor disconnects."""
    server = KernelServer()

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def on_open(params: types.DidOpenTextDocumentParams) -> None:
        server.check(params.text_document.uri, is_saved=False)

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def on_save(params: types.DidSaveTextDocumentParams) -> None:
        server.check(params.text_document.uri, is_saved=True)

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def on_change(params: types.DidChangeTextDocumentParams) -> None:
        server.edited.add(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_INLAY_HINT)
    async def inlay_hints(params: types.InlayHintParams) -> list[types.InlayHint]:
        await server.settle()  # some editors never ask again until the text changes
        if (uri := params.text_document.uri) in server.edited:
            return []
        shares = (share for _, findings in server.findings() for share in findings.shares)
        return list(Presenter(server.workspace).hints(shares, uri, params.range))

    server.start_io()
