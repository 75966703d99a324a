"""Build the archive for Slicer's "Install from file". It needs only Python."""

from __future__ import annotations

import argparse
import json
import re
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NAME = "LeanSeg"
SLICER_VERSIONS = ("5.10", "5.12")
EXCLUDED_NAMES = ("__pycache__", "CMakeLists.txt")


def find_files(directory: Path) -> list[Path]:
    """Return the files under `directory`, except hidden files, bytecode and CMakeLists.txt.

    ExtensionFiles.cmake selects files by the same rule.
    """
    files = []
    for path in directory.rglob("*"):
        parts = path.relative_to(directory).parts
        is_excluded = any(part.startswith(".") or part in EXCLUDED_NAMES for part in parts)
        if path.is_file() and not is_excluded:
            files.append(path)
    return files


def collect_module_files() -> dict[str, Path]:
    """Return the extension's files, keyed by their path in Slicer's scripted module directory."""
    files = {path.relative_to(ROOT).as_posix(): path for path in find_files(ROOT / "Resources")}
    for directory in [*ROOT.glob("*Segmentation"), ROOT / "Logic"]:
        for path in find_files(directory):
            files[path.relative_to(directory).as_posix()] = path
    return files


def format_description() -> str:
    """Return the text of the .s4ext file, from the metadata in CMakeLists.txt and the catalog entry."""
    cmake_source = (ROOT / "CMakeLists.txt").read_text(encoding="utf-8")
    # Values that refer to a CMake variable are build settings, not metadata.
    cmake_fields = re.findall(r'set\(EXTENSION_(\w+) "([^$"]*)"\)', cmake_source)
    entry = json.loads((ROOT / "Packaging" / f"{NAME}.json").read_bytes())
    fields = {"scm": entry["scm_type"], "scmurl": entry["scm_url"], "scmrevision": entry["scm_revision"], "enabled": 1}
    fields |= {key: entry[key] for key in ("build_subdirectory", "category", "tier")}
    fields |= dict(cmake_fields)
    return "".join(f"{key.lower()} {value}\n" for key, value in fields.items())


def write_archive(path: Path, macos_revision: int | None = None) -> None:
    """Write the ZIP archive to `path`, in the macOS layout if `macos_revision` is set."""
    prefix = f"{NAME}/Slicer.app/Contents/Extensions-{macos_revision}/{NAME}" if macos_revision else NAME
    module_files = collect_module_files()
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for version in SLICER_VERSIONS:
            archive.writestr(f"{prefix}/share/Slicer-{version}/{NAME}.s4ext", format_description())
            archive.write(ROOT / "LICENSE.txt", f"{prefix}/share/Slicer-{version}/LICENSE.txt")
            for name, source_path in sorted(module_files.items()):
                archive.write(source_path, f"{prefix}/lib/Slicer-{version}/qt-scripted-modules/{name}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "dist" / f"{NAME}.zip")
    parser.add_argument("--macos-revision", type=int, help="for macOS: the value of slicer.app.revision")
    args = parser.parse_args()
    write_archive(args.output, args.macos_revision)
    print(f"Wrote {args.output}")
