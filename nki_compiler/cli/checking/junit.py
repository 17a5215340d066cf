"""Renders results as JUnit XML, with one test case for each call and target."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from nki_compiler.cli.checking.results import CheckResult
from nki_compiler.cli.errors import EXIT_KERNEL_ERROR, exit_status
from nki_compiler.diagnostics import Diagnostic, Site
from nki_compiler.diagnostics.text import printable, render_text, short_path


def render_junit(results: Sequence[CheckResult]) -> str:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="nkic")
    for result in results:
        for each in result.call_results:
            name = f"{each.call.partition('(')[0]} {result.label}" if result.label else each.call
            _add_test(suite, f"{name} [{each.device}]", each.site, each.seconds, each.diagnostics)
        if result.diagnostics and result.case is not None:
            name = f"{result.case.kernel or result.case.file.name} {result.label}".strip()
            _add_test(suite, name, Site(str(result.case.file), 0), 0, result.diagnostics)
        else:
            for diagnostic in result.diagnostics:
                _add_test(suite, diagnostic.message, diagnostic.site, 0, [diagnostic])
    suite.attrib |= {
        "tests": str(len(suite)),
        "failures": str(len(suite.findall("*/failure"))),
        "errors": str(len(suite.findall("*/error"))),
        "skipped": "0",
        "time": f"{sum(each.seconds for result in results for each in result.call_results):.3f}",
    }
    indent(root)
    document: bytes = tostring(root, encoding="us-ascii", xml_declaration=True)
    return document.decode()


def _add_test(suite: Element, name: str, site: Site, seconds: float, diagnostics: Sequence[Diagnostic]) -> None:
    """Add a test case. An error in the kernel is a `failure`, and one that kept it from being tested is an `error`."""
    file = printable(short_path(site.file))
    test = SubElement(suite, "testcase", classname=file, name=printable(name), file=file, time=f"{seconds:.3f}")
    if site.line:
        test.set("line", str(site.line))
    text = "\n\n".join(map(render_text, diagnostics))
    if status := exit_status(diagnostics):
        first = next(each for each in diagnostics if each.severity == "error")
        tag = "failure" if status == EXIT_KERNEL_ERROR else "error"
        SubElement(test, tag, type=first.code, message=printable(first.message)).text = text
    elif text:
        SubElement(test, "system-err").text = text
